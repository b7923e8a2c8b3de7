"""Format 1 records lack three metrics, and their `forgetting` is null if any earlier cell is."""

from contextlib import suppress
from typing import Any

from mmcl_bench.errors import UserError
from mmcl_bench.results.metrics import compute_metrics


def migrate_record(record: dict[str, Any]) -> None:
    matrix, test_sizes = record.get("matrix", []), [task["test_size"] for task in record["tasks"]]
    with suppress(UserError):  # the schema reports an invalid matrix, with the file's path
        by_task = [
            compute_metrics(matrix[:row_count], record.get("baseline") or None, test_sizes)
            for row_count in range(len(matrix) + 1)
        ]
        record["metrics"], record["metrics_by_task"] = by_task[-1], by_task[1:]
