"""Making a given test split agree with the training split, and what a user should know about the two."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import replace

import numpy as np

from mmcl_bench.data.decoded import Split
from mmcl_bench.data.names import listed, split_called
from mmcl_bench.data.records import NO_CLASS
from mmcl_bench.data.table import Column, Table
from mmcl_bench.errors import UserError


def like_training(train: Table, split: Split, wanted: list[str] | None) -> Table:
    """The test split, with the training split's class numbers and modalities. `wanted` are the modalities in use."""
    test = split.table
    for role, ours, theirs in zip(("label", "answer", "domain", "task"), _roles(train), _roles(test), strict=True):
        if ours != theirs:
            raise UserError(
                f"Only the {'training' if ours else 'test'} data has a {role} column. Add it to the other, or set "
                f"dataset.columns.{role}=false."
            )
    if extra := [name for name in test.columns if name not in train.columns and name in (wanted or [name])]:
        raise UserError(
            f"The test data has {extra[0]}, and the training data has none. Add it there, or leave it out with "
            f"'dataset.modalities=[{','.join(train.columns)}]'."
        )
    columns = {}
    for name, column in train.columns.items():
        absent = replace(Column.of(np.array(column.values[:1])), index=np.full(len(test), -1))
        columns[name] = test.columns.get(name, absent)
        if (shape := columns[name].values.shape[1:]) != column.values.shape[1:]:
            raise UserError(
                f"{name} has the shape {column.values.shape[1:]} in the training data and {shape} in the test data. "
                "Give every array one shape."
            )
    return _with_classes_of(train, replace(test, columns=columns), split.findings.class_places)


def _roles(table: Table) -> list[bool]:
    return [bool(table.class_names), table.answers is not None, bool(table.domains[0]), table.tasks is not None]


def _with_classes_of(train: Table, test: Table, places: dict[str, str]) -> Table:
    if test.class_names == train.class_names:
        return test
    index = {name: label for label, name in enumerate(train.class_names)}
    labels = np.array([index.get(name, NO_CLASS) for name in test.class_names])[test.labels]
    if (labels == NO_CLASS).any():
        name = test.class_names[test.labels[labels.argmin()]]
        where = f" ({places[name]})" if name in places else ""
        raise UserError(
            f"The test data has a class {name!r} that the training data lacks{where}. Remove or rename it, or add "
            "training samples of it."
        )
    return replace(test, labels=labels, class_names=train.class_names)


def doubtful_names(table: Table) -> list[str]:
    """Classes, domains and tasks that may be slips of the hand, a line of totals, or a split."""
    domains = np.unique(table.domains).tolist()
    tasks = [] if table.tasks is None else np.unique(table.tasks).tolist()
    notes = [
        f"Spelt almost alike, and kept as different {kind}: {listed(alike, 3)}."
        for kind, names in (("classes", table.class_names), ("domains", domains), ("tasks", tasks))
        if (alike := _spelt_alike(names))
    ]
    counts = np.bincount(table.labels[table.labels != NO_CLASS])
    if single := [repr(table.class_names[label]) for label in np.flatnonzero(counts == 1)]:
        notes.append(f"Classes with a single training sample: {listed(single, 3)}.")
    if any(map(split_called, domains)):
        notes.append(
            f"Read as domains, and all trained on: {listed(domains)}. If they are splits, name them train and test."
        )
    return notes


def _spelt_alike(names: list[str]) -> list[str]:
    by_spelling = defaultdict(list)
    for name in names:
        number = re.fullmatch(r"0*(\d+?)(?:[.,]0+)?", name)
        words = re.sub(r"[\s_.'’–-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()
        by_spelling[number[1] if number else words].append(name)
    return [" and ".join(map(repr, same)) for same in by_spelling.values() if len(same) > 1]
