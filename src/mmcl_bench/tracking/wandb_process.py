"""The process that talks to W&B. It reads JSON lines: the run's options, values to log, and last the record."""

import json
import signal
import sys
from typing import Any

import numpy as np
import wandb
from matplotlib.backends.backend_agg import FigureCanvasAgg

from mmcl_bench.results.figures import matrix_heat_map
from mmcl_bench.results.record import Record
from mmcl_bench.tracking.base import METRIC_PREFIXES


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):  # a scheduler signals the whole job
        signal.signal(number, signal.SIG_IGN)
    messages = (json.loads(line) for line in sys.stdin if line.endswith("\n"))
    options = next(messages)
    # This process's console, command line and resource use say nothing about the run.
    settings = wandb.Settings(console="off", x_disable_stats=True, x_disable_meta=True, disable_git=True)
    # An offline run stores `resume`, so that `wandb sync` appends a later attempt to the earlier one.
    run = wandb.init(**options, resume="allow", settings=settings)
    for axis, prefixes in METRIC_PREFIXES.items():
        run.define_metric(axis, hidden=True)
        for prefix in prefixes:
            run.define_metric(f"{prefix}/*", step_metric=axis)
    finished = False
    for message in messages:
        if "log" in message:
            run.log(message["log"])
        else:
            record = Record.model_validate(message["record"])
            finished = record.status == "finished"
            run.summary.update({"status": record.status, "weights_sha256": record.weights_sha256})
            if record.matrix:
                run.log({"task": len(record.matrix), **_matrix_views(record)})
    run.finish(exit_code=0 if finished else 1)


def _matrix_views(record: Record) -> dict[str, Any]:
    names = [task.name for task in record.tasks]
    columns = ["after task", *(f"{number}: {name}" for number, name in enumerate(names, start=1))]
    matrices = {"matrix": [record.baseline, *record.matrix]}
    matrices |= {f"matrix_{modality}_alone": rows for modality, rows in record.diagnostics.modalities.items()}
    tables = {name: [[number, *row] for number, row in enumerate(rows)] for name, rows in matrices.items()}
    canvas = FigureCanvasAgg(matrix_heat_map(record.matrix, names))
    canvas.draw()
    return {
        **{name: wandb.Table(columns=list(columns), data=rows) for name, rows in tables.items()},
        "heat_map": wandb.Image(np.asarray(canvas.buffer_rgba())[..., :3]),
    }


if __name__ == "__main__":
    main()
