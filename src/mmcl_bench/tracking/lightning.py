"""An adapter for any Lightning logger."""

import inspect
from functools import partial
from pathlib import Path
from typing import Any

from mmcl_bench.errors import UserError
from mmcl_bench.hashing import digest
from mmcl_bench.results.identity import flatten
from mmcl_bench.results.record import Record
from mmcl_bench.tracking.base import LogEntry, Tracker, iterate_record_entries


class LightningTracker(Tracker):
    """Each attempt constructs a new logger, and first logs the record's entries to it."""

    def __init__(self, create_logger: partial[Any], key: str = "logger") -> None:
        self.create_logger, self.key = create_logger, key
        self.class_name = create_logger.func.__name__
        signature = inspect.signature(create_logger.func)
        self.needs_save_dir = "save_dir" in signature.parameters and "save_dir" not in create_logger.keywords
        try:
            signature.bind(**self._get_default_options(Path()), **create_logger.keywords)
        except TypeError as error:
            raise UserError(f"{key}: {error}. {self.class_name} takes: {', '.join(signature.parameters)}.") from error

    def has_finished_run(self, run_dir: Path, record: Record) -> bool:
        return self._get_marker_path(run_dir).exists()

    def start(self, run_dir: Path, record: Record) -> None:
        self.marker_path = self._get_marker_path(run_dir)
        try:
            self.logger = self.create_logger(**self._get_default_options(run_dir))
        except Exception as error:  # typically the logger's own package is not installed
            raise UserError(f"{self.key}: cannot construct {self.class_name}: {error}") from error
        self.logger.log_hyperparams({key: str(value) for key, value in flatten(record.config).items()})
        self.restore_entries(record)

    def restore_entries(self, record: Record) -> None:
        for entry in iterate_record_entries(record):
            self.log(entry)

    def log(self, entry: LogEntry) -> None:
        # Lightning has one step axis. The `task` value identifies the entries whose step is a task number.
        task_column = {"task": entry.position} if entry.axis == "task" else {}
        self.logger.log_metrics(entry.values | task_column, entry.position)
        if entry.axis == "task":
            self.logger.save()

    def finish(self, record: Record) -> None:
        self.logger.finalize("success" if record.status == "finished" else "failed")
        if record.status == "finished":
            self.marker_path.touch()

    def _get_default_options(self, run_dir: Path) -> dict[str, str]:
        return {"save_dir": str(run_dir)} if self.needs_save_dir else {}

    def _get_marker_path(self, run_dir: Path) -> Path:
        """Lightning's interface cannot query a log, so an empty file marks it as complete."""
        return run_dir / f".logged-{self.class_name}-{digest(self.create_logger.keywords)[:8]}"
