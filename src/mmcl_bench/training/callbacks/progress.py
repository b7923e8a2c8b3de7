"""Progress: a bar on a terminal, plain lines anywhere else."""

import time
from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from torch.optim import Optimizer

from mmcl_bench.results.caveats import format_percent
from mmcl_bench.results.record import Record
from mmcl_bench.training.learner import Learner
from mmcl_bench.training.loop import TaskCallback

_SECONDS_BETWEEN_LINES = 30


def _describe_phase(learner: Learner, optimizers: Sequence[Optimizer]) -> str:
    """Return the step count and the initial learning rates of the phase that is starting."""
    step_count, schedule = learner.schedule.total, learner.settings.train.schedule
    rates = dict.fromkeys(f"{float(group['lr']):g}" for optimizer in optimizers for group in optimizer.param_groups)
    prefix = "" if learner.phase.name == "train" else f"{learner.phase.name}: "
    suffix = "" if schedule == "constant" else f" ({schedule})"
    return f"{prefix}{step_count:,} step{'s' * (step_count != 1)} at learning rate {', '.join(rates)}{suffix}"


class ProgressDisplay(TaskCallback):
    def __init__(self, record: Record, console: Console) -> None:
        self.record, self.console = record, console
        self.bar: Progress | None = None
        self.loss: float | None = None
        self.last_line = time.monotonic()
        self.phase_descriptions: list[str] = []  # of the current task

    def on_train_start(self, trainer: Any, learner: Any) -> None:
        self.phase_descriptions.append(_describe_phase(learner, trainer.optimizers))
        if self.console.is_terminal:
            columns = (
                TextColumn("{task.description}", markup=False),
                BarColumn(),
                MofNCompleteColumn(),
                TimeRemainingColumn(),
            )
            self.bar = Progress(*columns, console=self.console, transient=True, refresh_per_second=4)
            self.bar.add_task(
                self._describe_progress(learner), total=learner.schedule.total, completed=learner.position.step
            )
            self.bar.start()

    def on_train_batch_end(self, trainer: Any, learner: Any, *_: Any) -> None:
        if self.bar:
            self.bar.update(
                self.bar.task_ids[0], completed=learner.position.step, description=self._describe_progress(learner)
            )
        elif time.monotonic() - self.last_line > _SECONDS_BETWEEN_LINES:
            self._print_line(
                f"{self._describe_progress(learner)}, step {learner.position.step}/{learner.schedule.total}"
            )

    def on_train_end(self, *_: Any) -> None:
        if self.bar:
            self.bar.stop()
            self.bar = None

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()

    def on_loss(self, learner: Learner, loss: float) -> None:
        self.loss = loss

    def on_task_trained(self, learner: Learner) -> None:
        if not learner.position.task_started:
            self.phase_descriptions.append("no training steps")

    def on_task_end(self, learner: Learner) -> None:
        record, number = self.record, len(self.record.matrix)
        score, average = (
            format_percent(record.matrix[-1][number - 1]),
            format_percent(record.metrics["average_accuracy"]),
        )
        parts = [f"this task {score}, average {average}", *self.phase_descriptions]
        self._print_line(f"Task {number}/{len(record.tasks)} ({record.tasks[number - 1].name}): {'; '.join(parts)}")
        self.phase_descriptions.clear()

    def _describe_progress(self, learner: Learner) -> str:
        loss = "" if self.loss is None else f", loss {self.loss:.3g}"
        return f"Task {learner.position.task + 1}/{len(self.record.tasks)}: {learner.phase.name}{loss}"

    def _print_line(self, line: str) -> None:
        self.console.print(line)
        self.last_line = time.monotonic()
