"""Dynamic Generative Memory (Ostapenko et al., 2019, arXiv:1904.03137), with gates on units (DGMa).

One conditional GAN learns task after task. Its generator never forgets, because each task's units are frozen, so it
needs no replay. The model is its critic: the class head learns from real samples and generated ones of old tasks.
"""

from functools import partial
from typing import Annotated, cast

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.host_inputs import compute_on_host
from mmcl_bench.data.samples import Samples
from mmcl_bench.methods.base import Needs, Phase, Step, Update
from mmcl_bench.methods.shared.classifier import ClassifierMethod
from mmcl_bench.methods.shared.gates import annealed, gate, share_of_free_units
from mmcl_bench.methods.shared.generators import adversarial_adam, gradient_penalty, noise
from mmcl_bench.methods.shared.growing_generator import GrowingGenerator
from mmcl_bench.methods.shared.space import SampleSpace
from mmcl_bench.models.fused import FusedModel
from mmcl_bench.models.linear import Linear


class DGM(ClassifierMethod):
    capturable = True
    needs = Needs(objectives=("classify",), backbone="fused")
    exclusive = True

    def __init__(
        self,
        latents: PositiveInt,
        hidden: Annotated[list[PositiveInt], Field(min_length=1)],
        sparsity: NonNegativeFloat,
        max_sharpness: Annotated[float, Field(ge=1)],
        generator_steps: NonNegativeInt,
    ) -> None:
        super().__init__()
        self.latents, self.hidden, self.generator_steps = latents, hidden, generator_steps
        self.sparsity, self.max_sharpness = sparsity, max_sharpness

    def set_up(self) -> None:
        self.space = SampleSpace(self.context)
        self.space.freeze_encoders()
        classes, width = self._classifier.weight.shape
        self.generator, self.realness = (
            GrowingGenerator(self.latents + classes, self.hidden, self.space.width),
            Linear(width, 1),
        )

    @property
    def _classifier(self) -> Linear:
        return cast(FusedModel, self.model).classifier

    def grow(self) -> None:
        self.generator.add_task()

    def phases(self, samples: Samples) -> list[Phase]:
        critic = Update("critic", torch.nn.ModuleList([self.model, self.realness]), self._critic_loss, adversarial_adam)
        generator = Update("generator", self.generator, self._generator_loss, adversarial_adam)
        return [Phase("train", samples, updates=[critic, generator], min_steps=self.generator_steps)]

    def generate(self, labels: Tensor, task: int, gates: list[Tensor] | None = None) -> Tensor:
        code = torch.cat(
            [noise(len(labels), self.latents, device=labels.device), F.one_hot(labels, len(self._classifier.weight))],
            dim=1,
        )
        made = self.space.squash(self.generator(code, task, gates))
        return self.space.with_modalities(made, self.context.outline.tasks[task].modalities)

    def _features(self, vectors: Tensor) -> Tensor:
        return self.model.features(self.space.batch(vectors))

    def _class_loss(self, features: Tensor, labels: Tensor, tasks: Tensor) -> Tensor:
        return self.objective.loss(
            self._classifier(features).float(), Batch({}, fields={"label": labels, "task": tasks})
        ).mean()

    def _critic_loss(self, step: Step) -> Tensor:
        batch = step.raw
        sharpness = annealed(lambda: step.index / step.total, self.max_sharpness, batch.device)
        gates = [gate(e, sharpness, self.max_sharpness) for e in self.generator.tasks[-1].embeddings]
        real = self.space.vectors(batch)
        # The model reads presence through a threshold, so a generator could get no gradient for it.
        step.output = self.space.with_flags_of(real, self.generate(batch.label, self.task, gates)), gates
        fake, replayed = step.output[0].detach(), self._replay(len(batch))
        features = self._features(torch.cat([real, fake, *replayed[:1]]))
        of_real, of_fake, of_replayed = features.tensor_split([len(real), 2 * len(real)])
        distance = self.realness(of_real).mean() - self.realness(of_fake).mean()
        penalty = gradient_penalty(lambda vectors: self.realness(self._features(vectors)), real, fake).mean()
        loss = (
            self._class_loss(of_real, batch.label, batch.task) + self._class_loss(of_fake, batch.label, batch.task)
        ) / 2
        if replayed:
            loss = loss.lerp(self._class_loss(of_replayed, *replayed[1:]), 1 - 1 / (self.task + 1))
        return loss - distance + 10 * penalty

    def _replay(self, count: int) -> list[Tensor]:
        """Vectors, labels and tasks: as many of each old task, and at least `count` in all."""
        parts, device = [], self.context.device
        for task in range(self.task):
            labels = compute_on_host(partial(self._draw_labels, task, -(-count // self.task)), device)
            parts.append((self.generate(labels, task), labels, torch.full_like(labels, task)))
        return [torch.cat(column) for column in zip(*parts, strict=True)]

    def _draw_labels(self, task: int, count: int) -> Tensor:
        classes = torch.tensor(self.context.outline.tasks[task].classes)
        return classes[torch.randint(len(classes), (count,))]

    def _generator_loss(self, step: Step) -> Tensor:
        (fake, gates), units = step.output, self.generator.tasks[-1]
        features = self._features(fake)
        taken = share_of_free_units((a, units.is_claimed(depth)) for depth, a in enumerate(gates))
        return (
            self._class_loss(features, step.raw.label, step.raw.task)
            - self.realness(features).mean()
            + self.sparsity * taken
        )

    def end_task(self, samples: Samples) -> None:
        self.generator.tasks[-1].keep_open_units()
