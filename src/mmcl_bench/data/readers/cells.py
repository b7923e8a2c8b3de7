"""Parsers for one cell of a table. Each returns None for an empty cell, and raises ValueError for an invalid one."""

import math
import os
import re
import reprlib
import unicodedata
from contextlib import suppress
from typing import Any

import numpy as np

from mmcl_bench.data.limits import MAX_NAME_CHARACTERS, MAX_TEXT_CHARACTERS, TEXT_TOO_LONG
from mmcl_bench.data.names import split_called, tidy
from mmcl_bench.data.readers.labels import normalize_keyword
from mmcl_bench.data.readers.numbers import DecimalMark, parse_number
from mmcl_bench.data.records import Array

_LIST_OF_NUMBERS = re.compile(r"\[[\[\s]*[-+]?\.?\d[-+\d\s.,eEnaifNI\[\]]*\]")
_SPREADSHEET_ERRORS = {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
_ARRAY_SUFFIX = ".npy"


def is_empty(cell: Any) -> bool:
    if isinstance(cell, str):
        return not tidy(cell)
    if isinstance(cell, bytes | list | np.ndarray):
        return not len(cell)
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def parse_text(cell: Any) -> str | None:
    if is_empty(cell):
        return None
    if isinstance(cell, list | dict | np.ndarray):
        raise ValueError("it holds several values where one is expected. Keep one value, or join them into one string")
    if isinstance(cell, float) and cell.is_integer():  # an integer column with a missing value is saved as floats
        cell = int(cell)
    value = tidy(cell.decode() if isinstance(cell, bytes) else str(cell))
    if len(value) > MAX_TEXT_CHARACTERS:
        raise ValueError(f"{TEXT_TOO_LONG}. Shorten it")
    value.encode()  # JSON can contain a lone surrogate
    return value


def parse_name(cell: Any) -> str | None:
    """Return the name of a class, domain, task or group."""
    if (value := parse_text(cell)) and len(value) > MAX_NAME_CHARACTERS:
        raise ValueError(f"a name is over the limit of {MAX_NAME_CHARACTERS} characters. Check dataset.columns")
    if value in _SPREADSHEET_ERRORS:
        raise ValueError(f"{value} is a spreadsheet error. Correct the formula, or remove the row")
    return value


def parse_split(cell: Any) -> str | None:
    if (value := parse_name(cell)) is None:
        return None
    if not (split := split_called(value) or split_called(normalize_keyword(value))):
        raise ValueError(f"{value!r} is not train, validation or test. Rename it, or set dataset.columns.split=false")
    return split


def parse_answers(cell: Any) -> list[str] | None:
    """Return the reference answers in one value or a list. VQA wraps each in an object."""
    items = cell if isinstance(cell, list | np.ndarray) else [cell]
    answers = (parse_text(item.get("answer", item) if isinstance(item, dict) else item) for item in items)
    return list(filter(None, answers)) or None


def parse_file(cell: Any, root: str) -> str | bytes | None:
    """Return a path, resolved against the directory `root`, or the file's own bytes."""
    if isinstance(cell, dict) and "path" in cell:
        cell = cell["path"]
    if is_empty(cell) or isinstance(cell, bytes):
        return cell or None
    if not isinstance(cell, str) or "\0" in cell:
        raise ValueError("it is neither a file's path nor its bytes. Save the item as a file, and give the path")
    if re.match(r"\s*https?://", cell):
        raise ValueError("it is a URL. Download the file, and give its path")
    path = os.path.join(root, cell.strip().replace("\\", "/"))  # noqa: PTH118  (pathlib is slow for 100,000 rows)
    if path.isascii():
        return path
    spellings = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
    return next(filter(os.path.exists, spellings), path)


def is_array_file(cell: Any) -> bool:
    return isinstance(cell, str) and cell.strip().lower().endswith(_ARRAY_SUFFIX)


def is_array(cell: Any) -> bool:
    if isinstance(cell, str):
        return is_array_file(cell) or bool(_LIST_OF_NUMBERS.fullmatch(cell.strip()))
    if isinstance(cell, list) and cell:
        with suppress(ValueError, TypeError, OverflowError):
            return np.asarray(cell, float).size > 0
    return isinstance(cell, np.ndarray)


def parse_array(cell: Any, root: str, decimal_mark: DecimalMark = "point") -> str | bytes | Array | None:
    """Return a float32 array for a number or a list, or the path of a .npy file under `root`."""
    if is_empty(cell):
        return None
    if is_array_file(cell):
        return parse_file(cell, root)
    with suppress(ValueError, TypeError, OverflowError):
        numbers = _parse_numbers(cell, decimal_mark) if isinstance(cell, str) else cell
        return np.atleast_1d(np.asarray(numbers, np.float32))
    example = "-1234.5" if decimal_mark == "point" else "-1234,5"
    raise ValueError(
        f"{reprlib.repr(cell)} is not a number such as {example}, a whole list such as [0.5, 2] or a .npy file. "
        "Correct it, or choose other columns with dataset.columns.features"
    )


def _parse_numbers(cell: str, decimal_mark: DecimalMark) -> list[str] | float:
    """Parse one number, or split a list as JSON or NumPy prints it."""
    if "[" in cell:
        return re.sub(r"[,\[\]]", " ", cell).split()
    if decimal_mark == "point":
        with suppress(ValueError):
            return float(cell)  # the common case, ten times faster than parse_number
    if (number := parse_number(cell, decimal_mark)) is None:
        raise ValueError(cell)
    return number
