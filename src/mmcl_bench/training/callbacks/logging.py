"""Sends losses and scores to the loggers. A logger's failure during training never costs a result."""

from collections.abc import Callable, Sequence
from pathlib import Path

from mmcl_bench import ranks
from mmcl_bench.errors import UserError
from mmcl_bench.results.record import GradientShare, Record
from mmcl_bench.tracking.base import LogEntry, Tracker, get_gradient_share_entry, get_task_entry
from mmcl_bench.tracking.build import build_trackers
from mmcl_bench.training.learner import Learner
from mmcl_bench.training.loop import TaskCallback
from mmcl_bench.training.plan import Plan


class Logging(TaskCallback):
    def __init__(self, trackers: Sequence[Tracker], run_dir: Path, record: Record, warn: Callable[[str], None]) -> None:
        self.trackers = list(trackers)
        self.record, self.warn = record, warn
        self._call_trackers(lambda tracker: tracker.start(run_dir, record))

    def on_loss(self, learner: Learner, loss: float) -> None:
        entry = LogEntry("step", learner.meter.cost.steps, {f"loss/{learner.phase.name}": loss})
        self._call_trackers(lambda tracker: tracker.log(entry))

    def on_gradient_share(self, point: GradientShare) -> None:
        self._call_trackers(lambda tracker: tracker.log(get_gradient_share_entry(point)))

    def on_task_end(self, learner: Learner) -> None:
        self._call_trackers(lambda tracker: tracker.log(get_task_entry(self.record, len(self.record.matrix))))

    def close(self) -> None:
        self._call_trackers(lambda tracker: tracker.finish(self.record))

    def _call_trackers(self, action: Callable[[Tracker], None]) -> None:
        for tracker in list(self.trackers):
            try:
                action(tracker)
            except UserError:  # raised only by `start`, before any training
                raise
            except Exception as error:
                self.trackers.remove(tracker)
                self.warn(f"The logger failed ({error}). results.json is not affected.")


def start_logging(plan: Plan, record: Record, warn: Callable[[str], None]) -> Logging:
    """Open the configured loggers on rank 0. The caller must `close` the result."""
    return Logging(build_trackers(plan.settings) if ranks.index() == 0 else [], plan.run_dir, record, warn)


def log_finished_run(plan: Plan, record: Record, warn: Callable[[str], None]) -> None:
    """Write the finished `record` to each configured logger that does not have it yet."""
    if ranks.index() == 0:
        trackers = [
            tracker for tracker in build_trackers(plan.settings) if not tracker.has_finished_run(plan.run_dir, record)
        ]
        Logging(trackers, plan.run_dir, record, warn).close()
