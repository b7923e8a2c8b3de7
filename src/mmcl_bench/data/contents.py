"""Telling a user's images and recordings apart by their content, since copies go by many names."""

import hashlib
import os
import stat
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mmcl_bench.data.decode import unreadable
from mmcl_bench.data.records import Items, Rows, first_appearances


@dataclass(frozen=True)
class Contents:
    first_rows: Rows  # where each distinct item first appears
    index: Rows  # each row's place in that list; -1 if it has no item
    marks: list[str]  # a digest of each distinct file
    files: list[str]  # every path that was opened


def compare_contents(modality: str, items: Items, rows: Rows, place: Callable[[int], str]) -> Contents:
    """It comes before decoding, so a missing file is found early. Arrays in the table itself are each their own."""
    by_path: dict[str, str] = {}

    def mark(row: int) -> str | int | None:
        item = items[row]
        if item is None:
            return None
        if isinstance(item, np.ndarray):
            return row
        if isinstance(item, bytes):
            return hashlib.sha256(item).hexdigest()[:32]
        if item not in by_path:
            try:
                by_path[item] = _mark_of_file(item)
            except OSError as error:
                raise unreadable(modality, item, place(row), error) from error
        return by_path[item]

    marks = [mark(row) for row in rows.tolist()]
    first_rows, index = first_appearances(marks, rows)
    return Contents(first_rows, index, [x for x in dict.fromkeys(marks) if isinstance(x, str)], list(by_path))


def _mark_of_file(path: str) -> str:
    # Not through pathlib, which would double the time for small files.
    if not stat.S_ISREG(os.stat(path).st_mode):  # noqa: PTH116
        raise OSError("it is not a file")  # a pipe would never end
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
