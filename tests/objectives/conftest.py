import csv
from itertools import count

import pytest

from mmcl_bench import api
from mmcl_bench.scenarios.feed import Feed, Prepare
from mmcl_bench.training.learner import CPU
from mmcl_bench.training.plan import make_plan


@pytest.fixture
def samples_of():
    """A finished run's learner, and the training samples of its last task or of the given ones."""

    def load(record, tasks=None):
        learner = api.load_model(record.run_dir)._learner
        stream = make_plan(learner.settings).stream
        feed = Feed(stream, stream.train, Prepare(lambda name, column: learner.model.prepare(name, column.values)), CPU)
        return learner, feed.lend(tasks or [len(record.tasks) - 1])

    return load


@pytest.fixture
def run_table(tmp_path):
    """Return a function that writes rows to a new CSV file and trains on it, as one task unless overridden."""
    file_indices = count()

    def write_and_run(rows, *overrides):
        path = tmp_path / f"table{next(file_indices)}.csv"
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        task_count = [] if "task" in rows[0] or "domain" in rows[0] else ["scenario.tasks=1"]
        return api.run(["dataset=table", f"dataset.path={path}", "logger=none", *task_count, *overrides])

    return write_and_run
