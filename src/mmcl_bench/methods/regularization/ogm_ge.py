"""On-the-fly Gradient Modulation with Generalization Enhancement (Peng et al., 2022, arXiv:2203.15332).

A modality's confidence s is the mean probability of the true class given that modality alone, and ρ is s over the
others' mean. Where ρ > 1, the encoder's gradient is scaled by k = 1 − tanh(strength · ρ). Then every encoder's gradient
gets Gaussian noise of its own spread. The authors change only convolution kernels; here it is the whole encoder.

`noise="auto"` adds the noise only under SGD, the authors' optimizer. The noise restores the gradient variance that k
removes; an adaptive optimizer divides k out again, so there the noise only lowers the signal-to-noise ratio.
"""

from functools import partial
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from mmcl_bench import ranks
from mmcl_bench.data.batch import Batch
from mmcl_bench.data.samples import Samples
from mmcl_bench.errors import UserError
from mmcl_bench.methods.base import Method, Needs, Step
from mmcl_bench.models.modes import evaluating
from mmcl_bench.randomness import seed_torch


class OGMGE(Method):
    needs = Needs(modalities=2, objectives=("classify",))
    distributed = True
    combines_with_any = True
    known_in_cil = "OGM-GE balances modalities and does nothing against forgetting, so it is meant as an add-on"

    def __init__(
        self, strength: NonNegativeFloat, noise: bool | Literal["auto"], until: Annotated[float, Field(gt=0, le=1)]
    ) -> None:
        super().__init__()
        self.strength, self.noise, self.until = strength, noise, until
        self.has_stepped = False

    def start_task(self, samples: Samples) -> None:
        if self.task == 0 and not any(parameter.requires_grad for parameter in self.model.encoders.parameters()):
            raise UserError(
                "ogm_ge changes the encoders' gradients, but none trains. Set backbone.frozen=false, and add it to a "
                "method that trains the encoders, such as er."
            )

    def step_kind(self, step: Step) -> bool:
        """Whether the step is modulated."""
        return self.strength > 0 and step.index < self.until * step.total

    @torch.no_grad()
    def adjust_gradients(self, step: Step) -> None:
        self.has_stepped = True
        modalities = [name for name in self.model.encoders if name in step.batch.inputs]
        if len(modalities) < 2 or not self.step_kind(step):
            return
        with evaluating(self.model):
            totals = torch.stack([self._confidence(step, name) for name in modalities])
        ranks.add_up([totals])
        # Every process must add the same noise, however many numbers its own samples have drawn in this step.
        seed_torch(step.batch.device, torch.initial_seed(), "gradient noise")
        adds_noise = isinstance(step.optimizer, torch.optim.SGD) if self.noise == "auto" else self.noise
        for name, k in zip(modalities, coefficients(totals[:, 0] / totals[:, 1], self.strength), strict=True):
            for g in (p.grad for p in self.model.encoder(name).parameters() if p.grad is not None):
                # No noise where the gradient is 0: on an unused embedding, or a weight that another method protects.
                noise = torch.randn_like(g) * g.std(correction=0) * (g != 0) if adds_noise else 0
                g.mul_(k).add_(noise)

    def end_task(self, samples: Samples) -> None:
        if not self.has_stepped:
            raise UserError(
                "ogm_ge had nothing to modulate: the other method trains in its own way, or not at all. Remove ogm_ge."
            )

    def get_extra_state(self) -> bool:
        return self.has_stepped

    def set_extra_state(self, state: bool) -> None:
        self.has_stepped = state

    def _confidence(self, step: Step, modality: str) -> Tensor:
        """The summed probability of the true class, and the number of samples that have the modality."""
        batch, forward = step.batch, step.forward or partial(self.objective.output, self.model)
        alone = Batch({modality: batch.inputs[modality]}, {}, batch.fields)
        probability = (-self.objective.loss(forward(alone), alone)).exp()
        present = torch.ones_like(probability) * batch.present.get(modality, 1)
        return torch.stack([batch.mean(probability * present), batch.mean(present)])


def coefficients(confidence: Tensor, strength: float) -> Tensor:
    """k for each modality. One that no sample has is NaN here, and takes no part."""
    others = confidence.expand(len(confidence), -1).clone().fill_diagonal_(torch.nan).nanmean(1)
    ratio = confidence / others
    return torch.where(ratio > 1, 1 - (strength * ratio).tanh(), 1)
