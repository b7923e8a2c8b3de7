"""Answering a batch whose samples each need their own task's network."""

from collections.abc import Callable

import torch
from torch import Tensor

from mmcl_bench.data.batch import Batch


def answer_by_task(batch: Batch, answer: Callable[[int, Batch], Tensor]) -> Tensor:
    """`answer(task, its samples)` for each task in the batch, in the batch's order."""
    order = batch.task.argsort(stable=True)
    tasks, counts = batch.task.unique(return_counts=True)
    by_task = zip(tasks.tolist(), order.split(counts.tolist()), strict=True)
    return torch.cat([answer(task, batch.take(rows)) for task, rows in by_task])[order.argsort()]
