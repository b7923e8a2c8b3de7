"""Rainbow Memory (Bang et al., 2021, arXiv:2103.17230).

The memory keeps, for each class, samples at evenly spaced ranks of uncertainty, from the robust to the fragile. Half of
each batch is memory, and CutMix (Yun et al., 2019) diversifies both halves.
"""

from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeInt
from torch import Tensor

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.perturb import cutmix, perturbations
from mmcl_bench.data.samples import Samples
from mmcl_bench.methods.base import Step
from mmcl_bench.methods.shared.classifier import ClassifierMethod
from mmcl_bench.methods.shared.memory import Memory
from mmcl_bench.methods.shared.selection import fair_share
from mmcl_bench.objectives.base import EXCLUDED


class RainbowMemory(ClassifierMethod):
    switches = ("memory_size", "cutmix")

    def __init__(
        self,
        memory_size: NonNegativeInt,
        cutmix: Annotated[float, Field(ge=0, le=1)] = 0.5,
        uncertainty: Literal["votes", "variance"] = "votes",
    ) -> None:
        super().__init__()
        self.memory, self.cutmix, self.uncertainty = Memory(memory_size), cutmix, uncertainty

    def extend_batch(self, batch: Batch) -> Batch:
        return batch.mix(self.memory.draw(len(batch))) if len(self.memory) else batch

    def base_loss(self, step: Step) -> Tensor:
        if not self.cutmix or torch.rand(()) >= self.cutmix:
            return super().base_loss(step)
        partners = step.batch.take(torch.randperm(len(step.batch)))
        step.batch, share = cutmix(step.batch, partners)
        step.output = self.objective.output(self.model, step.batch)
        return step.batch.mean(
            self.objective.loss(step.output, step.batch).lerp(self.objective.loss(step.output, partners), share)
        )

    @torch.no_grad()
    def end_task(self, samples: Samples) -> None:
        if self.memory.capacity == 0:
            return
        candidates = samples + self.memory.samples if len(self.memory) else samples
        candidates = candidates.subset(torch.randperm(len(candidates)))  # many ranks are tied
        measured = [(self._uncertainty(batch), batch.task) for batch in candidates.chunks(4 * self.context.batch_size)]
        uncertainty, tasks = (torch.cat(parts).cpu() for parts in zip(*measured, strict=True))
        groups = candidates.labels * (self.task + 1) + tasks
        slots = groups[fair_share(candidates.labels, tasks, self.memory.capacity, self.context)]
        self.memory.store(candidates.take(evenly_spaced(uncertainty, groups, slots)))

    def _uncertainty(self, batch: Batch) -> Tensor:
        logits = torch.stack([self.objective.output(self.model, perturbed) for perturbed in perturbations(batch)])
        logits = torch.where(self.objective.candidates(batch), logits, EXCLUDED)
        if self.uncertainty == "variance":
            return logits.softmax(-1).var(0).sum(-1)
        return 1 - F.one_hot(logits.argmax(-1), logits.shape[-1]).float().mean(0).amax(-1)


def evenly_spaced(uncertainty: Tensor, groups: Tensor, slots: Tensor) -> Tensor:
    """Positions that fill the slots, each of which names a group, at evenly spaced ranks within that group."""
    order, chosen = uncertainty.argsort(stable=True), []
    for group, count in zip(*slots.unique(return_counts=True), strict=True):
        ranked = order[groups[order] == group]
        chosen.append(ranked[torch.arange(int(count)) * len(ranked) // count])
    return torch.cat(chosen)
