"""iCaRL (Rebuffi et al., 2017, arXiv:1611.07725).

Each class has a sigmoid output. On the task's data and the exemplars together, the task's classes learn the labels and
old classes learn the previous model's outputs. A class that is both, as in a domain stream, gets both terms.
The answer is the class with the nearest mean of exemplars.
"""

from functools import partial

import torch
import torch.nn.functional as F
from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.samples import Samples
from mmcl_bench.methods.base import Needs, Step
from mmcl_bench.methods.shared.class_means import ClassMeans
from mmcl_bench.methods.shared.classifier import ClassifierMethod
from mmcl_bench.methods.shared.memory import Memory
from mmcl_bench.methods.shared.selection import refill
from mmcl_bench.methods.shared.teacher import RecordedOutputs, frozen_copy


class ICaRL(ClassifierMethod):
    needs = Needs(objectives=("classify",), exemplar_per_class=True)
    distributed = True
    capturable = True
    learns_single_class_tasks = True  # sigmoid outputs need no second class
    switches = ()  # with no memory it still distils, as the paper's LwF.MC

    def __init__(self, memory_size: NonNegativeInt, temperature: PositiveFloat = 1.0) -> None:
        super().__init__()
        self.memory, self.means, self.temperature = Memory(memory_size), ClassMeans(), temperature
        self.old_outputs = RecordedOutputs()

    def grow(self) -> None:
        if self.task > 0:
            self.teacher = frozen_copy(self.model)

    def training_samples(self, samples: Samples) -> Samples:
        return samples + self.memory.samples if len(self.memory) else samples

    def base_loss(self, step: Step) -> Tensor:
        batch = step.batch
        step.output = logits = self.objective.output(self.model, batch)
        compute_losses = partial(F.binary_cross_entropy_with_logits, logits, reduction="none")
        one_hot = torch.zeros_like(logits).scatter_(1, batch.label[:, None], 1)
        losses = compute_losses(one_hot) * self.objective.of_task[self.task]
        if self.task > 0:
            old_outputs = self.old_outputs.of(step, partial(self.objective.output, self.teacher))
            old_classes = self.objective.seen_by[self.task - 1]
            losses = losses + compute_losses((old_outputs / self.temperature).sigmoid()) * old_classes
        return batch.mean(losses.sum(1))

    def step_kind(self, step: Step) -> bool:
        return self.old_outputs.serves(step)

    def end_task(self, samples: Samples) -> None:
        self.old_outputs.clear()
        refill(self.memory, samples, "herding", self.context)
        if len(self.memory):
            self.means.clear()
            self.means.add(self.memory.samples, self.context)

    def predict(self, batch: Batch) -> Tensor:
        if not len(self.memory):
            return self.objective.predict(self.model, batch)
        return self.means.cosines(self.model.features(batch))
