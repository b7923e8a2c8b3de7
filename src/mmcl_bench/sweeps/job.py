"""One run of a sweep, and how it ended. Importing this does not import torch, so a job can listen for signals first."""

import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel

from mmcl_bench.config.settings import Settings
from mmcl_bench.errors import RunInterrupted, UserError
from mmcl_bench.results.caveats import has_unequal_test_sizes, list_caveats
from mmcl_bench.results.metrics import Metrics
from mmcl_bench.results.record import Record
from mmcl_bench.results.summary import summary
from mmcl_bench.sweeps.signals import Signals
from mmcl_bench.training.startup import import_training

Status = Literal["not started", "queued", "finished", "skipped", "refused", "failed", "interrupted", "killed"]


class Outcome(BaseModel):
    status: Status = "not started"
    reason: str = ""
    metrics: Metrics = {}
    collapsed: bool = False
    unequal_test_sizes: bool = False
    caveats: list[str] = []

    @property
    def succeeded(self) -> bool:
        return self.status in ("finished", "skipped")

    @staticmethod
    def from_record(record: Record, status: Status) -> "Outcome":
        return Outcome(
            status=status,
            metrics=record.metrics,
            collapsed=bool(record.collapsed_tasks),
            unequal_test_sizes=has_unequal_test_sizes(record),
            caveats=list_caveats(record),
        )

    @staticmethod
    def of_error(error: BaseException) -> "Outcome":
        """Prints the traceback of an error that the user cannot fix from its message."""
        if isinstance(error, UserError):
            return Outcome(status="failed", reason=str(error))
        traceback.print_exception(error)
        return Outcome(status="failed", reason=f"{type(error).__name__}: {' '.join(str(error).split())}")


@dataclass
class Job:
    label: str  # the overrides that set it apart from the other jobs
    settings: Settings
    outcome: Outcome = field(default_factory=Outcome)

    @property
    def waiting(self) -> bool:
        return self.outcome.status == "not started"


def perform(settings: Settings, signals: Signals, quiet: bool) -> Outcome:
    """Do the run in this process. Whatever ends it becomes an outcome."""
    record = None
    try:
        # A run that has finished stays finished, even if a signal came in its last steps.
        with suppress(RunInterrupted), signals.interrupting():
            import_training()
            from mmcl_bench.training.hardware import is_first_process
            from mmcl_bench.training.plan import make_plan
            from mmcl_bench.training.preview import preview_and_execute

            record = preview_and_execute(make_plan(settings), quiet=quiet)
    except (Exception, SystemExit) as error:
        return Outcome.of_error(error)
    if record is None:
        return Outcome(status="interrupted")
    if not quiet and is_first_process():
        print(f"\n{summary(record)}\n", flush=True)
    return Outcome.from_record(record, "finished")


def perform_alone(settings: Settings, quiet: bool) -> Outcome:
    """`perform`, in a process that a launcher started."""
    with Signals() as signals:
        return perform(settings, signals, quiet)
