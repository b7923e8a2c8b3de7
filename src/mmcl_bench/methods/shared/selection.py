"""Choosing which samples a memory keeps."""

from collections.abc import Callable
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from mmcl_bench.data.batch import Batch, concatenate
from mmcl_bench.data.samples import Samples
from mmcl_bench.methods.base import Context
from mmcl_bench.methods.shared.memory import Memory

Selection = Literal["balanced", "herding", "uncertainty"]


def refill(
    memory: Memory,
    samples: Samples,
    selection: Selection,
    context: Context,
    size: int | None = None,
    features: Callable[[Batch], Tensor] | None = None,  # to herd in; by default, the model's
) -> None:
    """Share `size` slots fairly. Each class is stored best first, so shrinking it drops its worst."""
    size = memory.capacity if size is None else size
    if size == 0:
        return
    held = memory.contents if len(memory) else None
    old_labels, old_tasks = (held.label.cpu(), held.task.cpu()) if held else (torch.zeros(0).long(),) * 2

    def winners(new_labels: Tensor) -> Tensor:
        tasks = torch.cat([old_tasks, torch.full_like(new_labels, context.objective.task)])
        return fair_share(torch.cat([old_labels, new_labels]), tasks, size, context)

    shares = torch.cat([old_labels, samples.labels])[winners(samples.labels)].unique(return_counts=True)[1]
    order = preference(samples, selection, context, int(shares.max()) + 1, features)
    kept = winners(samples.labels[order])
    old, new = kept[kept < len(old_labels)], order[kept[kept >= len(old_labels)] - len(old_labels)]
    memory.store(concatenate([*([held.take(old)] if held else []), *([samples.take(new)] if len(new) else [])]))


def fair_share(labels: Tensor, tasks: Tensor, size: int, context: Context) -> Tensor:
    """`size` positions, shared equally among classes and then their tasks; given the task id, tasks come first.

    Within a class and task the earliest win. Slots that a class cannot fill go to the others. No class gets a second
    slot before every class has one.
    """
    fair_within = _round_robin(labels * (context.objective.task + 1) + tasks, torch.arange(len(labels)))
    order = _round_robin(tasks if context.outline.task_id_given else labels, fair_within)
    is_repeat = _count_earlier_occurrences(labels[order]) > 0
    return order[is_repeat.argsort(stable=True)][:size].sort().values


def _round_robin(groups: Tensor, order: Tensor) -> Tensor:
    """`order`, rearranged to take each group's first, then each group's second, and so on."""
    return order[_count_earlier_occurrences(groups[order]).argsort(stable=True)]


def _count_earlier_occurrences(values: Tensor) -> Tensor:
    """Return, for each element, how many equal elements precede it."""
    ordered = values.sort(stable=True)
    counts = torch.empty_like(ordered.indices)
    counts[ordered.indices] = torch.arange(len(values)) - torch.searchsorted(ordered.values, ordered.values)
    return counts


@torch.no_grad()
def preference(
    samples: Samples, selection: Selection, context: Context, quota: int, features: Callable[[Batch], Tensor] | None
) -> Tensor:
    """Positions of the samples worth keeping, best first within each class."""
    model, objective = context.model, context.objective

    def of_each(measure: Callable[[Batch], Tensor]) -> Tensor:
        return torch.cat([measure(batch).float() for batch in samples.chunks(4 * context.batch_size)])

    if selection == "balanced":
        return torch.randperm(len(samples))
    if selection == "uncertainty":
        return of_each(lambda batch: objective.margin(objective.output(model, batch), batch)).argsort(stable=True).cpu()
    directions = F.normalize(of_each(features or model.features))
    classes = [(samples.labels == label).nonzero()[:, 0] for label in samples.labels.unique()]
    return torch.cat([rows[herd(directions[rows], quota).cpu()] for rows in classes])


def herd(features: Tensor, count: int) -> Tensor:
    """Greedily add the sample that brings the chosen ones' mean closest to the mean of all (Rebuffi et al., 2017)."""
    mean, cost = features.mean(0), features.square().sum(1)
    wanted, chosen = mean.clone(), []
    for _ in range(min(count, len(features))):
        # With k chosen, ‖mean − (sum + x) / (k + 1)‖ is least where ‖x‖² − 2 x·((k + 1) mean − sum) is.
        best = torch.addmv(cost, features, wanted, alpha=-2).argmin(0, keepdim=True)
        cost.index_fill_(0, best, torch.inf)
        wanted += mean - features[best][0]
        chosen.append(best)
    return torch.cat(chosen)
