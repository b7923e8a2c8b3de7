"""Loggers that write files in the run directory. On resume they drop the entries after the checkpoint."""

import csv
import io
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import cast

from pytorch_lightning.loggers import TensorBoardLogger

from mmcl_bench.files import write_atomically
from mmcl_bench.results.record import Record
from mmcl_bench.tracking.base import METRIC_PREFIXES, LogEntry, Tracker, iterate_record_entries
from mmcl_bench.tracking.lightning import LightningTracker

Rows = dict[tuple[str, int, str], float | str]  # by axis, position and name


def _reconcile_rows(stored_rows: Rows, record: Record) -> Rows:
    """Return the `stored_rows` up to the position of `record`, followed by the record's rows that they lack."""
    limits = {"step": record.cost.steps, "task": len(record.matrix)}
    rows = {key: value for key, value in stored_rows.items() if key[1] <= limits[key[0]]}
    for axis, position, values in iterate_record_entries(record):
        for name, value in values.items():
            rows.setdefault((axis, position, name), value)
    return rows


def _format_csv(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


class Csv(Tracker):
    """metrics.csv, in long form. A resumed run continues it, where Lightning's CSVLogger would start a new file."""

    FILE_NAME = "metrics.csv"

    def has_finished_run(self, run_dir: Path, record: Record) -> bool:
        return any(key[:2] == ("task", len(record.matrix)) for key in self._read_rows(run_dir))

    def start(self, run_dir: Path, record: Record) -> None:
        self.path = run_dir / self.FILE_NAME
        rows = [(*key, value) for key, value in _reconcile_rows(self._read_rows(run_dir), record).items()]
        write_atomically(self.path, _format_csv([("axis", "position", "name", "value"), *rows]))

    def log(self, entry: LogEntry) -> None:
        with self.path.open("ab") as file:
            file.write(_format_csv((entry.axis, entry.position, *item) for item in entry.values.items()))

    def _read_rows(self, run_dir: Path) -> Rows:
        path = run_dir / self.FILE_NAME
        # SIGKILL can truncate the last line.
        complete_lines = path.read_bytes().rpartition(b"\n")[0] if path.exists() else b""
        rows = csv.DictReader(io.StringIO(complete_lines.decode(), newline=""))
        return {(row["axis"], int(row["position"]), row["name"]): row["value"] for row in rows}


class TensorBoard(LightningTracker):
    logger: TensorBoardLogger

    def __init__(self) -> None:
        super().__init__(partial(TensorBoardLogger, name="tensorboard", version="", default_hp_metric=False))

    def restore_entries(self, record: Record) -> None:
        """Rewrite the event files. TensorBoard's `purge_step` cannot do this, because it assumes a single axis."""
        from tensorboard.backend.event_processing import event_file_loader  # type: ignore[import-untyped]

        paths = sorted(Path(self.logger.log_dir).glob("events.out.tfevents.*"))
        stored_rows: Rows = {}
        for event in (event for path in paths for event in event_file_loader.LegacyEventFileLoader(str(path)).Load()):
            for value in event.summary.value:
                axis = "step" if value.tag.partition("/")[0] in METRIC_PREFIXES["step"] else "task"
                stored_rows[axis, event.step, value.tag] = value.simple_value
        for (_, position, name), value in _reconcile_rows(stored_rows, record).items():
            self.logger.log_metrics({name: cast(float, value)}, position)
        self.logger.experiment.flush()
        for path in paths:
            path.unlink()

    def log(self, entry: LogEntry) -> None:
        self.logger.log_metrics(entry.values, entry.position)
        self.logger.experiment.flush()  # or SIGKILL would lose entries from before the checkpoint
