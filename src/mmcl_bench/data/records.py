"""What a reader returns: one split of a data set, not yet decoded."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmcl_bench.data.names import in_natural_order
from mmcl_bench.errors import UserError

Array = NDArray[Any]
Rows = NDArray[np.int64]
Items = Sequence[Any] | Array

NO_CLASS = -1


@dataclass(frozen=True)
class Shared(Sequence[Any]):
    """Rows that share items: row k holds `items[index[k]]`."""

    items: Items
    index_of_row: Rows

    def __len__(self) -> int:
        return len(self.index_of_row)

    def __getitem__(self, row: Any) -> Any:
        return self.items[self.index_of_row[row]]


@dataclass(frozen=True)
class Origin:
    """Marks a user's own files. Copies among them count as one item, and a modality may be empty throughout."""

    place: Callable[[int], str]  # a row's file and line
    notes: list[str]  # what the user should know about how they were read


@dataclass(frozen=True)
class Records:
    """Each field has one entry for each row.

    `inputs` maps a modality to its items. An `image` is a path, encoded bytes, or a uint8 array (H, W) or (H, W, 3);
    `audio` is a path, encoded bytes, or a waveform at the data set's sample rate; `text` is a string; any other
    modality is an array of numbers. None is a missing item. Rows that name the same path share it, and no split
    separates them. `labels` are class names, or indices into `class_names`; `answers` are each row's reference answers
    to the question in `text`; image-text pairs have neither. Without `has_test`, the reader is asked only for "train",
    and a test split is cut from that. `tasks` name each row's task, where the data prescribes them.
    """

    inputs: Mapping[str, Items]
    labels: Items | None = None
    class_names: Sequence[str] | None = None
    domains: Items | None = None
    answers: Sequence[Sequence[str]] | None = None
    has_test: bool = True
    tasks: Items | None = None
    origin: Origin | None = None
    groups: Items | None = None  # rows with equal non-empty values stay on one side of every split
    notes: Sequence[str] = ()  # printed before training, such as the text encoding of the files

    def checked(self, where: str) -> tuple[list[str], Rows, Array]:
        """The class names, each row's class index and each row's domain."""
        fields = {**self.inputs, "labels": self.labels, "domains": self.domains, "answers": self.answers}
        fields |= {"tasks": self.tasks, "groups": self.groups}
        lengths = {name: len(items) for name, items in fields.items() if items is not None}
        if len(set(lengths.values())) > 1:
            raise UserError(f"The columns of {where} differ in length: {lengths}.")
        if not self.inputs or not (count := max(lengths.values())):
            raise UserError(f"Found no samples in {where}. Check dataset.path.")
        domains = np.full(count, "") if self.domains is None else np.asarray(self.domains, str)
        if self.labels is None:
            return [], np.full(count, NO_CLASS), domains
        labels = np.asarray(self.labels)
        if self.class_names is None:
            names, labels = np.unique(labels, return_inverse=True)
            return [str(name) for name in names], labels.astype(np.int64), domains
        if not (known := np.isin(labels, np.arange(len(self.class_names)))).all():
            raise UserError(
                f"Row {known.argmin()} of {where} has the label {labels[known.argmin()]}, which is no class."
            )
        return list(self.class_names), labels.astype(np.int64), domains


def numbered(labels: Sequence[str]) -> tuple[list[int], list[str]]:
    """Each label's index, and the class names."""
    index = {name: number for number, name in enumerate(in_natural_order(labels))}
    return [index[name] for name in labels], list(index)


def distinct_items(items: Items, rows: Rows) -> tuple[Rows, Rows]:
    """Where each distinct item of these rows first appears, and each row's place in that list (-1 if missing)."""
    if isinstance(items, Shared):
        items = items.index_of_row.tolist()
    if not isinstance(items, list | tuple):
        return rows, np.arange(len(rows))
    return first_appearances((items[row] if isinstance(items[row], Hashable) else row for row in rows.tolist()), rows)


def first_appearances(keys: Iterable[Hashable], rows: Rows) -> tuple[Rows, Rows]:
    places: dict[Hashable, int] = {}
    first: list[int] = []
    index = np.full(len(rows), -1)
    for position, (key, row) in enumerate(zip(keys, rows.tolist(), strict=True)):
        if key is not None:
            index[position] = places.setdefault(key, len(places))
            if len(places) > len(first):
                first.append(row)
    return np.array(first, np.int64), index


def distinct_answers(answers: Sequence[Sequence[str]], rows: Rows) -> tuple[list[str], Rows]:
    """Each distinct answer, and each row's answers as places in that list: commonest first, padded with -1."""
    places: dict[str, int] = {}
    index = np.full((len(rows), max(map(len, answers))), -1)
    for slots, row in zip(index, rows.tolist(), strict=True):
        if isinstance(answers[row], str) or not answers[row]:
            raise UserError(f"Row {row} needs a list of one or more answers.")
        ranked = [answer for answer, count in Counter(answers[row]).most_common() for _ in range(count)]
        slots[: len(ranked)] = [places.setdefault(answer, len(places)) for answer in ranked]
    return list(places), index
