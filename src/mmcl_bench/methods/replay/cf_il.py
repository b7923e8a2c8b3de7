"""Cost-Free Incremental Learning (Pourkeshavarzi et al., 2022, "Looking Back on Learned Experiences", ICLR).

Before each task the model recalls its old classes: soft targets are drawn from a Dirichlet distribution over the
similarities of the classifier's rows, and noise is optimised until the model gives them. While the task is learned,
L = L_task + strength · ‖z − h(x)‖², for the recalled inputs x and the logits z that they had.
"""

from dataclasses import replace
from typing import cast

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from mmcl_bench.data.host_inputs import compute_on_host
from mmcl_bench.data.samples import Samples
from mmcl_bench.methods.base import Needs, Step
from mmcl_bench.methods.shared.classifier import ClassifierMethod
from mmcl_bench.methods.shared.generators import noise
from mmcl_bench.methods.shared.space import SampleSpace
from mmcl_bench.models.fused import FusedModel
from mmcl_bench.models.modes import evaluating
from mmcl_bench.objectives.base import EXCLUDED

_MIN_CONCENTRATION = 1e-3


class CFIL(ClassifierMethod):
    capturable = True
    needs = Needs(objectives=("classify",), backbone="fused")
    recalled: Tensor
    logits: Tensor

    def __init__(
        self,
        strength: NonNegativeFloat,
        recalled_samples: PositiveInt,
        keep_recalled: bool,
        start_noise: NonNegativeFloat,
        synthesis_steps: PositiveInt,
        synthesis_lr: PositiveFloat,
        temperature: PositiveFloat,
        concentrations: list[PositiveFloat],
    ) -> None:
        super().__init__()
        self.strength, self.recalled_samples, self.concentrations = strength, recalled_samples, concentrations
        self.synthesis_steps, self.synthesis_lr, self.temperature = synthesis_steps, synthesis_lr, temperature
        self.keep_recalled, self.start_noise = keep_recalled, start_noise

    def set_up(self) -> None:
        self.space = SampleSpace(self.context)

    def start_task(self, samples: Samples) -> None:
        if self.task > 0 and self.strength:
            targets, heads = self.draw_targets()
            parts = zip(*(x.split(4 * self.context.batch_size) for x in (targets, heads)), strict=True)
            kept = [(self.recalled, self.logits)] if hasattr(self, "recalled") else []
            recalled, logits = zip(*kept, *(self.recall(*part) for part in parts), strict=True)
            self.register_buffer("recalled", torch.cat(recalled))
            self.register_buffer("logits", torch.cat(logits))

    @torch.no_grad()
    def draw_targets(self) -> tuple[Tensor, Tensor]:
        """Soft targets, shared equally among the old classes, and the head that each is a distribution over."""
        rows, heads = (
            F.normalize(cast(FusedModel, self.model).classifier.weight.cpu()),
            self.objective.old_heads().cpu(),
        )
        turns, pairs = torch.arange(self.recalled_samples), heads.nonzero()
        head, label = pairs[turns % len(pairs)].T
        heads, similarity = heads[head], rows[label] @ rows.T
        lowest = similarity.where(heads, 1).amin(1, keepdim=True)
        scale = torch.tensor(self.concentrations)[turns // len(pairs) % len(self.concentrations), None]
        concentration = (scale * (similarity - lowest) / (1 - lowest).clamp(min=1e-6)).clamp(min=_MIN_CONCENTRATION)
        draws = torch.distributions.Gamma(concentration.double(), 1).sample() * heads
        return (draws / draws.sum(1, keepdim=True)).float().to(self.context.device), heads.to(self.context.device)

    def recall(self, targets: Tensor, heads: Tensor) -> tuple[Tensor, Tensor]:
        """Inputs for which the model gives these targets, and its logits for them."""
        vectors = self.start_noise * noise(len(targets), self.space.width, device=targets.device)
        self.space.clip_(vectors).requires_grad_()
        optimizer = torch.optim.Adam([vectors], self.synthesis_lr, fused=True)
        for _ in range(self.synthesis_steps):
            logits = torch.where(heads, self._logits(vectors) / self.temperature, EXCLUDED)
            [vectors.grad] = torch.autograd.grad(F.cross_entropy(logits, targets, reduction="sum"), vectors)
            optimizer.step()
            self.space.clip_(vectors)
        return vectors.detach(), self._logits(vectors).detach()

    def _logits(self, vectors: Tensor) -> Tensor:
        return self.objective.output(self.model, replace(self.space.batch(vectors), present={}))

    def loss(self, step: Step, loss: Tensor) -> Tensor:
        if self.task == 0 or not self.strength:
            return loss
        rows = compute_on_host(
            lambda: torch.randperm(len(self.recalled))[: self.context.batch_size], self.recalled.device
        )
        with evaluating(self.model):
            return loss + self.strength * F.mse_loss(self._logits(self.recalled[rows]), self.logits[rows])

    def end_task(self, samples: Samples) -> None:
        if not self.keep_recalled:
            self._buffers.clear()
