"""Dealing classes out to tasks."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mmcl_bench.data.names import listed
from mmcl_bench.data.records import Rows
from mmcl_bench.data.table import Table
from mmcl_bench.errors import UserError
from mmcl_bench.hashing import derive_seed

ClassOrder = Literal["shuffled", "natural"] | list[int | str]
DEFAULT_TASKS = 5


@dataclass(frozen=True)
class ClassSplit:
    tasks: int | None
    first_task_classes: int | None
    class_order: ClassOrder

    def deal(self, table: Table, seed: int) -> list[list[int]]:
        """Each task's classes. Where they do not divide evenly, the earlier tasks get one more."""
        order = self._order(table, seed)
        tasks = self.tasks or max(min(DEFAULT_TASKS, len(order) // 2), 1)
        first = self.first_task_classes
        if first is None:
            if tasks > len(order):
                raise UserError(
                    f"scenario.tasks={tasks} is more than the {len(order)} classes. Use at most {len(order)}."
                )
            return [part.tolist() for part in np.array_split(order, tasks)]
        if tasks < 2 or len(order) - first < tasks - 1:
            raise UserError(
                f"Cannot split {len(order)} classes into a first task of {first} and {tasks - 1} more tasks. "
                "scenario.tasks counts the first task too; change it or scenario.first_task_classes."
            )
        return [part.tolist() for part in (order[:first], *np.array_split(order[first:], tasks - 1))]

    def _order(self, table: Table, seed: int) -> Rows:
        present = np.unique(table.labels)
        if self.class_order == "natural":
            return present
        if self.class_order == "shuffled":
            return np.random.default_rng(derive_seed(seed, "class order")).permutation(present)
        known: dict[int | str, int] = {key: c for c in present.tolist() for key in (c, table.class_names[c])}
        if all(str(entry) in known for entry in self.class_order):  # numbers that all name classes are not indices
            known |= {entry: known[str(entry)] for entry in self.class_order}
        if unknown := [entry for entry in self.class_order if entry not in known]:
            unknown.sort(key=lambda entry: str(entry) in known)  # report a true misspelling first
            raise UserError(
                f"scenario.class_order has {unknown[0]!r}, which is neither a class name nor a class index. The "
                f"classes are: {listed(table.class_names[label] for label in present)}."
            )
        order = [known[entry] for entry in self.class_order]
        if not order or len(set(order)) < len(order):
            raise UserError("scenario.class_order must list at least one class, and none twice.")
        return np.array(order)


def rows_of_classes(table: Table, classes_by_task: list[list[int]]) -> list[Rows]:
    return [np.flatnonzero(np.isin(table.labels, classes)) for classes in classes_by_task]


def name_of_classes(table: Table, classes: list[int]) -> str:
    shown = ", ".join(table.class_names[label] for label in classes[:3])
    return shown if len(classes) <= 3 else f"{shown} and {len(classes) - 3} more"
