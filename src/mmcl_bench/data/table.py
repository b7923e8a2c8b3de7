"""One decoded split of a data set, as columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Self

import numpy as np

from mmcl_bench.data.grouping import factorize_hashes, find_connected_groups
from mmcl_bench.data.records import Array, Rows
from mmcl_bench.hashing import digest


@dataclass(frozen=True)
class Column:
    values: Array  # each distinct item once
    index: Rows  # for each row, its item; -1 where the modality is missing
    digest: str = ""  # of the values, as shifted
    shift: Callable[[Array], Array] | None = None  # still to be applied to the values, before an encoder sees them
    hashes: Array | None = None  # a uint64 for each item, equal for equal content
    measurements: Array | None = None  # a row for each item, of what decoding discarded; see `decode_column`

    @staticmethod
    def of(values: Array) -> "Column":
        content = values.tolist() if values.dtype == object else sha256(values.tobytes()).hexdigest()
        return Column(values, np.arange(len(values)), digest(values.dtype.str, values.shape, content))

    def select(self, rows: Rows) -> "Column":
        return replace(self, index=self.index[rows])


@dataclass(frozen=True)
class Table:
    columns: dict[str, Column]
    labels: Rows
    class_names: list[str]
    domains: Array  # a name for each row; empty strings if the data has none
    answers: Column | None = None  # its index has a row of reference answers for each row, the commonest first
    tasks: Array | None = None  # a name for each row, where the data prescribes the tasks
    overlaps_training: Array | None = None  # evaluation only: a boolean for each row whose inputs occur in training
    group_hashes: Array | None = None  # a uint64 for each row, of the group that the data gives it; 0 for none

    def __len__(self) -> int:
        return len(self.labels)

    def select(self, rows: Rows) -> Self:
        columns = {name: column.select(rows) for name, column in self.columns.items()}
        answers = self.answers and self.answers.select(rows)
        tasks = None if self.tasks is None else self.tasks[rows]
        labels, domains = self.labels[rows], self.domains[rows]
        overlaps = None if self.overlaps_training is None else self.overlaps_training[rows]
        return replace(
            self,
            columns=columns,
            labels=labels,
            domains=domains,
            answers=answers,
            tasks=tasks,
            overlaps_training=overlaps,
            group_hashes=None if self.group_hashes is None else self.group_hashes[rows],
        )

    def groups(self) -> Rows:
        """Return an index for each row, equal for rows linked by a group, an image, a recording or a feature file."""
        keys = [column.index for modality, column in self.columns.items() if modality != "text"]
        if self.group_hashes is not None:
            keys.append(factorize_hashes(self.group_hashes))
        return find_connected_groups(len(self), keys)
