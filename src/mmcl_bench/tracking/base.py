"""The interface of a logger, and the values that a record provides to it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from mmcl_bench.results.identity import flatten
from mmcl_bench.results.record import GradientShare, Record, Score

Axis = Literal["step", "task"]
METRIC_PREFIXES: dict[Axis, tuple[str, ...]] = {
    "step": ("loss", "gradient_share"),
    "task": ("metrics", "score", "cost", "imbalance", "interaction", "zero_shot", "routing"),
}


class LogEntry(NamedTuple):
    axis: Axis
    position: int  # the number of optimizer steps or of tasks completed
    values: dict[str, float]


class Tracker:
    """Logs nothing."""

    def has_finished_run(self, run_dir: Path, record: Record) -> bool:
        """Return whether the finished run in `run_dir` needs no further logging."""
        return True

    def start(self, run_dir: Path, record: Record) -> None:
        """Open the log, and add what it lacks of `record`, which is non-empty for a resumed or finished run."""

    def log(self, entry: LogEntry) -> None: ...

    def finish(self, record: Record) -> None: ...


def get_gradient_share_entry(point: GradientShare) -> LogEntry:
    return LogEntry("step", point.step, {f"gradient_share/{name}": share for name, share in point.shares.items()})


def get_task_entry(record: Record, task_number: int) -> LogEntry:
    """Return the defined values after the 1-based `task_number`. Only the latest task has cost and summary metrics."""
    diagnostics, is_latest = record.diagnostics, task_number == len(record.matrix)
    groups = {
        "metrics": record.metrics_by_task[task_number - 1],
        "score": _name_scores(record.matrix[task_number - 1]),
        "cost": record.cost.model_dump() if is_latest else {},
        "imbalance": {
            "score": {modality: _name_scores(rows[task_number]) for modality, rows in diagnostics.modalities.items()},
            "missing": diagnostics.missing[task_number - 1] if diagnostics.missing else {},
        },
    }
    values = {key.replace(".", "/"): value for key, value in flatten(groups).items()}
    values |= diagnostics.metrics if is_latest else {}
    return LogEntry("task", task_number, {key: value for key, value in values.items() if value is not None})


def iterate_record_entries(record: Record) -> Iterator[LogEntry]:
    """Yield the entries that `record` determines, in training order. A record stores no losses."""
    for task_number in range(1, len(record.matrix) + 2):
        points = (point for point in record.diagnostics.gradient_share if point.task == task_number)
        yield from map(get_gradient_share_entry, points)
        if task_number <= len(record.matrix):
            yield get_task_entry(record, task_number)


def _name_scores(row: list[Score]) -> dict[str, Score]:
    return {f"task_{number}": score for number, score in enumerate(row, start=1)}
