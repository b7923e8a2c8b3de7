"""Excel and OpenDocument workbooks."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmcl_bench.data.names import listed, split_within, tidy
from mmcl_bench.data.readers.grids import MAX_TITLE_ROWS, NumberedRow, build_sheet, score_header
from mmcl_bench.data.readers.layout import report_parse_errors
from mmcl_bench.data.readers.sheets import Sheet, concatenate_sheets
from mmcl_bench.errors import UserError


def read_workbook(path: Path, expected_names: Collection[str], sheet_name: str | None = None) -> Sheet:
    """Read the worksheet `sheet_name`, or else the one whose header has the most of `expected_names`.

    Worksheets that are named for splits are concatenated, with a `split` column.
    """
    worksheets = _read_worksheets(path)
    if sheet_name is not None and sheet_name not in worksheets:
        raise UserError(
            f"dataset.sheet={sheet_name}, but the worksheets with data in {path} are: {listed(worksheets)}."
        )
    if not worksheets:
        raise UserError(f"{path} is empty. A table needs a header and a row for each sample.")
    scores = {
        name: [score_header(cells, expected_names) for _, cells in rows[: MAX_TITLE_ROWS + 1]]
        for name, rows in worksheets.items()
        if sheet_name in (None, name)
    }

    def parse_worksheet(name: str) -> Sheet:
        rows, start = worksheets[name], scores[name].index(max(scores[name]))
        titles = [" ".join(map(str, cells)).strip() for _, cells in rows[:start]]
        return build_sheet(path, rows[start:], titles, lambda number: f"{path}, sheet {name}, row {number}")

    splits = {name: split for name in scores if (split := split_within(name))}
    if len(splits) > 1 and len(set(splits.values())) == len(splits):
        selected = list(splits)
        sheet = concatenate_sheets(
            [parse_worksheet(name).add_constant_column("split", splits[name]) for name in splits]
        )
    else:
        match_counts = {name: max(scores[name])[0] for name in scores}
        selected = [name for name, count in match_counts.items() if count == max(match_counts.values())]
        if len(selected) > 1:
            raise UserError(f"{path} has several candidate worksheets: {listed(selected)}. Set dataset.sheet=NAME.")
        sheet = parse_worksheet(selected[0])
    if unused := [name for name in worksheets if name not in selected]:
        return replace(sheet, notes=[*sheet.notes, f"Worksheets of {path.name} not used: {listed(unused)}."])
    return sheet


def _read_worksheets(path: Path) -> dict[str, list[NumberedRow]]:
    """Return the non-blank rows of each non-empty worksheet. An error cell becomes its text, such as #N/A."""
    from python_calamine import CalamineWorkbook, CellError

    def convert_cell(cell: object) -> object:
        return cell.value if isinstance(cell, CellError) else tidy(cell) if isinstance(cell, str) else cell

    worksheets: dict[str, list[NumberedRow]] = {}
    with report_parse_errors(path), path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
        for name in workbook.sheet_names:
            worksheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            grid: list[Any] = worksheet.to_python(skip_empty_area=False, preserve_errors=True)
            for number, row in enumerate(grid, 1):
                cells = [convert_cell(cell) for cell in row]
                if any(cell != "" for cell in cells):
                    worksheets.setdefault(name, []).append((number, cells))
    return worksheets
