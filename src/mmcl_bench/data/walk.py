"""Listing the files of a data set."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from mmcl_bench.errors import UserError

_CLUTTER = re.compile(r"\.|~\$|(__MACOSX|__pycache__|@eaDir|Thumbs\.db|desktop\.ini|Icon\r)$", re.IGNORECASE)


def files_under(root: Path, skipped: Collection[Path] = ()) -> Iterator[tuple[str, list[os.DirEntry[str]]]]:
    """Each folder and its files, in order of name, without hidden ones and those that file browsers leave behind."""
    return _walk(str(root), {os.path.realpath(path) for path in skipped})


def _walk(folder: str, closed: set[str]) -> Iterator[tuple[str, list[os.DirEntry[str]]]]:
    try:
        with os.scandir(folder) as scan:
            entries = sorted((entry for entry in scan if not _CLUTTER.match(entry.name)), key=lambda entry: entry.name)
        folders = [entry.path for entry in entries if entry.is_dir()]
    except OSError as error:
        raise UserError(
            f"Cannot list {error.filename}: {error.strerror}. Check its permissions, or move it."
        ) from error
    yield folder, [entry for entry in entries if not entry.is_dir()]
    closed = closed | {os.path.realpath(folder)}  # a link may lead back up
    for inner in folders:
        if os.path.realpath(inner) not in closed:
            yield from _walk(inner, closed)
