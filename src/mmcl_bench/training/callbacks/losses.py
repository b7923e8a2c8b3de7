"""Reading the loss from the device now and then, since reading it in every step would stall a GPU."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from mmcl_bench import ranks
from mmcl_bench.training.learner import Learner
from mmcl_bench.training.loop import TaskCallback, diverged

LossListener = Callable[[Learner, float], None]


class LossWatch(TaskCallback):
    def __init__(self, every: int, listeners: Sequence[LossListener]) -> None:
        self.every, self.listeners = every, listeners
        self.losses: list[torch.Tensor] = []

    def state_dict(self) -> dict[str, Any]:
        """The losses since the last reading, so that a resumed run logs the same means."""
        return {"pending": self.losses}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.losses = list(state_dict["pending"])

    def on_train_start(self, trainer: Any, learner: Any) -> None:
        self.losses = [loss.to(learner.device) for loss in self.losses]

    def on_train_batch_end(self, trainer: Any, learner: Any, *_: Any) -> None:
        self.losses.append(learner.last_loss)
        if learner.position.step % self.every == 0 or learner.position.step == learner.schedule.total:
            mean = torch.stack(self.losses).float().mean() / ranks.count()
            self.losses.clear()
            ranks.add_up([mean])
            if not mean.isfinite():
                raise diverged(learner)
            for listener in self.listeners:
                listener(learner, float(mean))
