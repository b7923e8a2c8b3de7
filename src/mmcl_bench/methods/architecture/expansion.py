"""Dynamically Expandable Representation (Yan et al., 2021, arXiv:2103.16788).

Each task adds an encoder beside the frozen old ones, and one head reads them all. First the new encoder learns from the
data and the memory, with an auxiliary head that tells the new classes apart and from "old". Then the head is learned
again, on as many samples of each class.
"""

from functools import partial
from typing import cast

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor, nn

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.samples import Samples
from mmcl_bench.methods.base import Needs, Phase, Step, Update
from mmcl_bench.methods.shared.classifier import ClassifierMethod
from mmcl_bench.methods.shared.layers import reset_parameters
from mmcl_bench.methods.shared.memory import Memory
from mmcl_bench.methods.shared.selection import refill
from mmcl_bench.methods.shared.teacher import frozen_copy
from mmcl_bench.models.base import Model
from mmcl_bench.models.fused import FusedModel
from mmcl_bench.models.linear import Linear
from mmcl_bench.models.modes import evaluating
from mmcl_bench.objectives.base import EXCLUDED

_HEAD_OPTIMIZER = partial(torch.optim.SGD, lr=0.1, momentum=0.9, weight_decay=5e-4)
_HEAD_LENGTH = 30 / 170


class Expansion(ClassifierMethod):
    capturable = True
    needs = Needs(objectives=("classify",), backbone="fused", exemplar_per_class=True)
    exclusive = True
    switches = ()  # with no memory it still grows

    def __init__(
        self,
        memory_size: NonNegativeInt,
        auxiliary_strength: NonNegativeFloat,
        temperature: PositiveFloat,
        head_steps: NonNegativeInt,
    ) -> None:
        super().__init__()
        self.memory, self.earlier = Memory(memory_size), nn.ModuleList()  # the model itself is the newest encoder
        self.auxiliary_strength, self.temperature, self.head_steps = auxiliary_strength, temperature, head_steps

    def grow(self) -> None:
        if self.task > 0:
            self.earlier.append(frozen_copy(self.model))
            classes, width = cast(FusedModel, self.model).classifier.weight.shape
            self.head, self.old_or_new = Linear((self.task + 1) * width, classes), Linear(width, 1)

    def features(self, batch: Batch) -> Tensor:
        return torch.cat([cast(Model, encoder).features(batch) for encoder in (*self.earlier, self.model)], dim=1)

    def training_samples(self, samples: Samples) -> Samples:
        return samples + self.memory.samples if len(self.memory) else samples

    def phases(self, samples: Samples) -> list[Phase]:
        if not len(self.memory):
            return [Phase("train", samples)]
        update = Update("head", self.head, self._head_loss, _HEAD_OPTIMIZER)
        start = partial(reset_parameters, self.head)
        head = Phase("head", _balanced(samples), _HEAD_LENGTH, start, [update], self.head_steps)
        return [Phase("train", samples), head]

    def base_loss(self, step: Step) -> Tensor:
        if self.task == 0:
            return super().base_loss(step)
        batch, features = step.batch, self.features(step.batch)
        step.output, newest = self.head(features).float(), features[:, -self.old_or_new.in_features :]
        # The model's own classifier serves as the auxiliary head, with one more output for "old".
        new_classes = torch.where(
            self.objective.of_task[self.task], cast(FusedModel, self.model).classifier(newest).float(), EXCLUDED
        )
        is_new = self.objective.of_task[self.task][batch.label]
        auxiliary = F.cross_entropy(
            torch.cat([new_classes, self.old_or_new(newest)], dim=1),
            batch.label.where(is_new, new_classes.shape[1]),
            reduction="none",
        )
        return batch.mean(self.objective.loss(step.output, batch) + self.auxiliary_strength * auxiliary)

    def _head_loss(self, step: Step) -> Tensor:
        batch = self.context.for_training(step.raw)
        with torch.no_grad(), evaluating(self.model):
            features = self.features(batch)
        return batch.mean(self.objective.loss(self.head(features).float() / self.temperature, batch))

    def end_task(self, samples: Samples) -> None:
        refill(self.memory, samples, "herding", self.context, features=self.features)

    def predict(self, batch: Batch) -> Tensor:
        return self.head(self.features(batch)).float() if self.earlier else self.objective.predict(self.model, batch)


def _balanced(samples: Samples) -> Samples:
    """As many draws as there are samples, shared equally among the classes."""
    classes = [(samples.labels == label).nonzero()[:, 0] for label in samples.labels.unique()]
    turns = torch.arange(-(-len(samples) // len(classes)))
    return samples.subset(torch.cat([rows[torch.randperm(len(rows))][turns % len(rows)] for rows in classes]))
