"""Each encoder's share of the gradient, at a few steps of every phase."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from mmcl_bench.results.record import GradientShare, Record
from mmcl_bench.training.learner import Learner
from mmcl_bench.training.loop import TaskCallback

_READINGS = 10  # for each phase; each waits for the device


class GradientShares(TaskCallback):
    """Reads the gradient that the optimizer was given, so a method's changes to it count."""

    def __init__(self, record: Record, listener: Callable[[GradientShare], None]) -> None:
        self.record, self.listener = record, listener

    def on_train_batch_end(self, trainer: Any, learner: Any, *_: Any) -> None:
        is_due = learner.position.step * _READINGS % learner.schedule.total < _READINGS
        if is_due and not learner.phase.updates and (shares := _shares(learner)):
            point = GradientShare(step=learner.meter.cost.steps, task=learner.position.task + 1, shares=shares)
            self.record.diagnostics.gradient_share.append(point)
            self.listener(point)


def _shares(learner: Learner) -> dict[str, float]:
    """Each encoder's norm over the sum of their norms; nothing unless two train and that sum is finite and above 0."""
    encoders = learner.model.encoders
    if sum(any(p.requires_grad for p in encoder.parameters()) for encoder in encoders.values()) < 2:
        return {}
    gradients = ([p.grad for p in encoder.parameters() if p.grad is not None] for encoder in encoders.values())
    norms = torch.tensor([float(nn.utils.get_total_norm(own)) for own in gradients], dtype=torch.float64)
    shares = norms / norms.sum()
    return dict(zip(encoders, shares.tolist(), strict=True)) if shares.isfinite().all() else {}
