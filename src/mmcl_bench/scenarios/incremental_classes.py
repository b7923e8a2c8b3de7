"""Scenarios in which each task brings new classes."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from mmcl_bench.data.load import Dataset
from mmcl_bench.data.records import Rows
from mmcl_bench.data.splits import shuffled_strata
from mmcl_bench.data.table import Table
from mmcl_bench.errors import UserError
from mmcl_bench.hashing import derive_seed
from mmcl_bench.scenarios.class_splits import ClassOrder, ClassSplit, name_of_classes, rows_of_classes
from mmcl_bench.scenarios.stream import Part, Scenario, Stream, classes_in, given_tasks, task_of


class ClassIncremental(Scenario):
    def __init__(
        self,
        tasks: PositiveInt | None,
        first_task_classes: PositiveInt | None,
        class_order: ClassOrder,
        blur: Annotated[float, Field(ge=0, lt=0.5)] = 0,
    ) -> None:
        self.tasks, self.blur = tasks, blur
        self.split = ClassSplit(tasks, first_task_classes, class_order)

    def divide(self, dataset: Dataset, seed: int) -> Stream:
        if names := given_tasks(dataset):
            return self._as_given(dataset, names)
        train, test = dataset.train, dataset.test
        owned = self.split.deal(train, seed)
        train_rows = rows_of_classes(train, owned)
        if self.blur and len(owned) > 1:
            train_rows = _blurred(train, train_rows, self.blur, seed)
        tasks = []
        for classes, rows in zip(owned, train_rows, strict=True):
            visitors = np.setdiff1d(train.labels[rows], classes).tolist()
            tasks.append(task_of(dataset, name_of_classes(train, classes), classes + visitors))
        test_parts = [Part(test, rows) for rows in rows_of_classes(test, owned)]
        return Stream(self.outline(tasks, [dataset]), [Part(train, rows) for rows in train_rows], test_parts)

    def _as_given(self, dataset: Dataset, names: list[str]) -> Stream:
        if self.tasks not in (None, len(names)) or self._shapes_the_split:
            raise UserError(
                f"The data's task column gives {len(names)} tasks, so scenario.tasks, first_task_classes, class_order "
                "and blur do not apply. To split by class instead, set dataset.columns.task=false."
            )
        train, test = (
            [Part(table, np.flatnonzero(table.tasks == name)) for name in names]
            for table in (dataset.train, dataset.test)
        )
        tasks = []
        for name, learnt, scored in zip(names, train, test, strict=True):
            classes = classes_in(learnt.table.select(learnt.rows))
            if lacking := set(scored.table.labels[scored.rows].tolist()) - set(classes):
                raise UserError(
                    f"The task {name!r} is scored on the class {scored.table.class_names[min(lacking)]!r}, which its "
                    "training rows lack. Correct those rows' task, or add training samples."
                )
            tasks.append(task_of(dataset, name, classes))
        return Stream(self.outline(tasks, [dataset]), train, test)

    @property
    def _shapes_the_split(self) -> bool:
        return bool(self.blur or self.split.first_task_classes or isinstance(self.split.class_order, list))

    def chain(self, datasets: Sequence[Dataset]) -> Stream:
        if self._shapes_the_split:
            raise UserError(
                "In a stream each data set is a task, so blur, first_task_classes and class_order do not apply."
            )
        return super().chain(datasets)


class TaskIncremental(ClassIncremental):
    task_id_given = True

    def __init__(
        self, tasks: PositiveInt | None, first_task_classes: PositiveInt | None, class_order: ClassOrder
    ) -> None:
        super().__init__(tasks, first_task_classes, class_order)


def _blurred(table: Table, rows_by_task: list[Rows], blur: float, seed: int) -> list[Rows]:
    """Deal `blur` of each class evenly to the other tasks. Under a half, its own task still holds most of it."""
    count = len(rows_by_task)
    task_of_row = np.full(len(table), -1)
    for task, rows in enumerate(rows_by_task):
        task_of_row[rows] = task
    _, first_rows, group_of_row = np.unique(table.groups(), return_index=True, return_inverse=True)
    offset = np.zeros(len(first_rows), np.int64)
    labels = table.labels[first_rows]
    for groups in shuffled_strata(labels, np.full(len(labels), ""), seed, "blur"):
        moved = groups[: int(blur * len(groups))]
        others = np.random.default_rng(derive_seed(seed, "blur", int(labels[groups[0]]))).permutation(count - 1) + 1
        offset[moved] = np.resize(others, len(moved))
    task_of_row = np.where(task_of_row < 0, -1, (task_of_row + offset[group_of_row]) % count)
    return [np.flatnonzero(task_of_row == task) for task in range(count)]
