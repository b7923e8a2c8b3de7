"""Deep Generative Replay (Shin et al., 2017, arXiv:1705.08690).

In task t the model, and then the generator, learn from the task's data with weight 1/t, and with weight 1 − 1/t from
the previous generator's samples, which the previous model labels.
"""

from typing import Literal

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor

from mmcl_bench.data.samples import Samples
from mmcl_bench.methods.base import Needs, Phase, Step
from mmcl_bench.methods.shared.classifier import ClassifierMethod
from mmcl_bench.methods.shared.generators import GAN, VAE
from mmcl_bench.methods.shared.space import SampleSpace
from mmcl_bench.methods.shared.teacher import frozen_copy
from mmcl_bench.objectives.base import EXCLUDED


class DGR(ClassifierMethod):
    capturable = True
    needs = Needs(objectives=("classify",), backbone="fused")

    def __init__(
        self,
        generator: Literal["vae", "gan"],
        latents: PositiveInt,
        hidden: list[PositiveInt],
        generator_steps: NonNegativeInt,
    ) -> None:
        super().__init__()
        self.kind, self.latents, self.hidden, self.generator_steps = generator, latents, hidden, generator_steps

    def set_up(self) -> None:
        self.space = SampleSpace(self.context)
        self.space.freeze_encoders()

    def grow(self) -> None:
        if self.task == 0:
            self.generator: VAE | GAN = (VAE if self.kind == "vae" else GAN)(self.space, self.latents, self.hidden)
        else:
            self.old_decoder, self.teacher = frozen_copy(self.generator.decoder), frozen_copy(self.model)

    def phases(self, samples: Samples) -> list[Phase]:
        updates = self.generator.updates(self._examples)
        return [Phase("train", samples), Phase("generator", samples, updates=updates, min_steps=self.generator_steps)]

    def base_loss(self, step: Step) -> Tensor:
        if self.task == 0:
            return super().base_loss(step)
        real, objective = step.batch, self.objective
        replayed = self.old_decoder.sample(len(real), self.space)
        # One forward pass, so that BatchNorm sees old and new classes together.
        logits = objective.output(self.model, self.space.batch(torch.cat([self.space.vectors(real), replayed])))
        step.output, on_replayed = logits.chunk(2)
        # The generator does not know a sample's task, so each old head gives it a label.
        heads = objective.old_heads()
        labels = torch.where(heads, objective.output(self.teacher, self.space.batch(replayed))[:, None], EXCLUDED)
        in_play = heads if objective.task_id_given else objective.seen_by[self.task][None]
        # Not F.cross_entropy, which has no deterministic CUDA kernel for (N, classes, heads) logits.
        log_probabilities = torch.where(in_play, on_replayed[:, None], EXCLUDED).mT.log_softmax(1)
        replay_loss = -log_probabilities.gather(1, labels.argmax(2)[:, None]).mean()
        return real.mean(objective.loss(step.output, real)).lerp(replay_loss, 1 - 1 / (self.task + 1))

    def _examples(self, step: Step) -> tuple[Tensor, Tensor]:
        real, share = self.space.vectors(step.raw), 1 / (self.task + 1)
        weights = real.new_full((len(real),), 1 / len(real))
        if self.task == 0:
            return real, weights
        replayed = self.old_decoder.sample(len(real), self.space)
        return torch.cat([real, replayed]), torch.cat([share * weights, (1 - share) * weights])
