"""CSV and TSV files."""

import csv
import io
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from mmcl_bench.data.limits import MAX_TEXT_CHARACTERS, TEXT_TOO_LONG
from mmcl_bench.data.names import tidy
from mmcl_bench.data.readers.grids import MAX_TITLE_ROWS, NumberedRow, build_sheet, score_header
from mmcl_bench.data.readers.sheets import Sheet
from mmcl_bench.data.readers.text_files import TextFile
from mmcl_bench.errors import UserError

DELIMITERS = ",;\t|"


def parse_delimited(file: TextFile, expected_names: Collection[str]) -> Sheet:
    """Parse `file`. The header and the delimiter are those that yield the most of `expected_names`."""
    path, lines = file.path, io.StringIO(file.text).readlines()
    if not file.text.strip():
        raise UserError(f"{path} is empty. A table needs a header and a row for each sample.")
    with _raise_field_size_limit():
        start, delimiter = _find_header(lines, expected_names)
        rows = _parse_tsv(path, lines, start) if delimiter == "\t" else _parse_rows(path, lines, start, delimiter)
    width = max((index + 1 for index, name in enumerate(rows[0][1]) if name), default=0)
    for line_number, cells in rows:
        if len(cells) < width or any(cells[width:]):
            raise UserError(
                f"{path}, line {line_number} has too {'few' if len(cells) < width else 'many'} cells for the header in "
                f"line {start + 1}. Quote any cell that contains {delimiter!r}, and remove stray lines."
            )
    titles = [title for line in lines[:start] if (title := tidy(line).strip(DELIMITERS))]
    return build_sheet(path, rows, titles, lambda line_number: f"{path}, line {line_number}")


@contextmanager
def _raise_field_size_limit() -> Iterator[None]:
    previous_limit = csv.field_size_limit(MAX_TEXT_CHARACTERS)
    try:
        yield
    finally:
        csv.field_size_limit(previous_limit)


def _find_header(lines: list[str], expected_names: Collection[str]) -> tuple[int, str]:
    """Return the header's line index and its delimiter."""
    candidates = []
    non_blank = ((index, line) for index, line in enumerate(lines) if line.strip())
    for index, line in islice(non_blank, MAX_TITLE_ROWS + 1):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line[:MAX_TEXT_CHARACTERS]], delimiter=delimiter, skipinitialspace=True))
            candidates.append(((score_header(cells, expected_names), -index, len(cells)), index, delimiter))
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _parse_rows(path: Path, lines: list[str], start: int, delimiter: str, **options: Any) -> list[NumberedRow]:
    """Return the header at index `start` and each non-blank row below it."""
    reader = csv.reader(lines[start:], delimiter=delimiter, strict=True, skipinitialspace=True, **options)
    rows: list[NumberedRow] = []
    line_number = start + 1
    try:
        for row in reader:
            if any(cells := [tidy(cell) for cell in row]) or not rows:
                rows.append((line_number, cells))
            line_number = start + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise UserError(f"{path}, line {line_number}: {TEXT_TOO_LONG}. Shorten it, or close its quote.") from error
        raise UserError(
            f"{path}, line {line_number}: a quote is left open or is followed by text. Quote the whole cell, and "
            'write any quote inside it as "".'
        ) from error
    return rows


def _parse_tsv(path: Path, lines: list[str], start: int) -> list[NumberedRow]:
    """Spreadsheets quote cells in TSV as in CSV. In plain TSV a quote is a literal, and must not join rows."""
    with suppress(UserError):
        rows = _parse_rows(path, lines, start, "\t")
        if not any("\t" in cell and "\n" in cell for _, cells in rows for cell in cells):
            return rows
    return _parse_rows(path, lines, start, "\t", quoting=csv.QUOTE_NONE)
