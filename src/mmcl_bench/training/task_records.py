"""The description of each task in a run's record."""

import numpy as np

from mmcl_bench.data.records import NO_CLASS
from mmcl_bench.results.record import TaskRecord
from mmcl_bench.scenarios.stream import Part, Stream


def describe_tasks(stream: Stream) -> list[TaskRecord]:
    class_names = stream.outline.class_names
    return [
        TaskRecord(
            name=task.name,
            classes=[class_names[label] for label in task.classes],
            modalities=task.modalities,
            objective=task.objective,
            train_size=len(train.rows),
            test_size=len(test.rows),
            untested_classes=[class_names[label] for label in task.classes if label in untested],
            overlap_size=0 if (overlaps := test.table.overlaps_training) is None else int(overlaps[test.rows].sum()),
            scorer=task.scorer if task.objective == "generate" else None,
        )
        for task, train, test, untested in zip(
            stream.outline.tasks, stream.train, stream.test, _find_untested_labels(stream), strict=True
        )
    ]


def _find_untested_labels(stream: Stream) -> list[set[int]]:
    """Return, for each task, the labels that it trains on and that no evaluation row covers."""
    tested = [_get_labels(part) for part in stream.test]
    all_tested = set[int]().union(*tested)
    if len(all_tested) == sum(map(len, tested)):  # each class is evaluated in one task, which in blurry CIL is another
        tested = [all_tested] * len(tested)
    return [_get_labels(part) - labels for part, labels in zip(stream.train, tested, strict=True)]


def _get_labels(part: Part) -> set[int]:
    return set(np.setdiff1d(part.table.labels[part.rows], [NO_CLASS]).tolist())
