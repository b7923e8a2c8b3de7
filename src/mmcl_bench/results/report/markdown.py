"""The report as GitHub-flavoured Markdown."""

import html
import re
from collections.abc import Iterable, Sequence

from mmcl_bench.results.report.cells import Cell
from mmcl_bench.results.report.tables import LEGEND, Table

# Inline markup anywhere; and at the start, what would begin a list inside a list item.
_MARKUP = re.compile(r"[\\`*_\[\]|$~#]|^[-+](?= |-)|(?<=\d)[.)](?= )")


def render_markdown(tables: Sequence[Table], skipped: Sequence[str]) -> str:
    blocks = ["# Results", LEGEND]
    for table in tables:
        warning = table.warning and f"**{_escape(table.warning)}**"
        blocks += [f"## {_escape(table.protocol.title)}", warning]
        blocks += [
            _grid(table.headings, table.cells, table.text_column_count),
            _bullets([*table.caveats, *table.notes]),
        ]
        for panel in table.panels:
            if panel.columns:
                blocks += [f"### {panel.title}", panel.note, _grid(panel.headings, panel.cells)]
    if skipped:
        blocks += ["## Skipped", _bullets(skipped)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _grid(headings: Sequence[str], cells: Sequence[Sequence[Cell]], text_column_count: int = 0) -> str:
    rows = (_line(cell.text for cell in row) for row in cells)
    alignments = "| :-- |" + " --: |" * (len(headings) - 1 - text_column_count) + " :-- |" * text_column_count
    return "\n".join([_line(headings), alignments, *rows])


def _line(texts: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escape, texts))} |"


def _bullets(texts: Iterable[str]) -> str:
    return "\n".join(f"- {_escape(text)}" for text in texts)


def _escape(text: str) -> str:
    return html.escape(_MARKUP.sub(r"\\\g<0>", text), quote=False)
