"""The report in a terminal. Columns are padded here, because rich takes seconds to lay out a thousand rows."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console

from mmcl_bench.results.report.tables import LEGEND, Table


def print_report(tables: Sequence[Table], skipped: Sequence[str]) -> None:
    console = Console(highlight=False)

    def show(lines: Sequence[str], style: str | None = None) -> None:
        if any(lines):
            console.out("\n".join(lines), style=style)  # `out` reads no markup

    for table in tables:
        show([table.protocol.title], "bold underline")
        show([table.warning], "bold")
        for heading, *rows in _blocks(table, console.width):
            show([heading], "bold")
            show([*rows, ""])
        show([*table.caveats, *table.notes, ""], "yellow")
    console.print(LEGEND, style="dim", markup=False)
    if skipped:
        show(["", "Skipped:", *skipped], "yellow")


def _blocks(table: Table, width: int) -> Iterator[list[str]]:
    """The table's lines. Columns that do not fit go to a further block, which repeats the labels."""
    labels, *columns = zip(table.headings, *table.texts, strict=True)
    label_width = max(map(cell_len, labels))
    lines = start = [label + " " * (label_width - cell_len(label)) for label in labels]
    for index, column in enumerate(columns):
        column_width = max(map(len, column)) + 2
        # Beside very long labels, a block for each column would be worse than long lines.
        if len(lines[0]) + column_width > max(width, label_width + 60) and lines is not start:
            yield [line.rstrip() for line in lines]
            lines = start
        align = str.rjust if index < table.number_column_count else str.ljust
        lines = [f"{line}  {align(text, column_width - 2)}" for line, text in zip(lines, column, strict=True)]
    yield [line.rstrip() for line in lines]
