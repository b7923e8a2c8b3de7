r"""One protocol as a booktabs tabular, to \input inside a paper's own table and caption."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable
from itertools import zip_longest

from mmcl_bench.results.report.tables import Table

_TEXT_COLUMN_WIDTH, _FOOTNOTE_WIDTH = 50, 110  # in characters
_SPELLINGS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    # After the \\ that ends a row, a bare [ or * would be read as its argument.
    **{character: f"{{{character}}}" for character in "[]*`"},
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "|": r"\textbar{}",
    "<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}", "-": "-{}",
    "−": "$-$", "±": r"$\pm$", "Δ": r"$\Delta$", "·": r"$\cdot$", "–": "--", "…": r"\dots{}", "ß": r"\ss{}",
}  # fmt: skip
_ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0308": '"', "\u030c": "v", "\u0327": "c"}


def render_latex(table: Table) -> str:
    comments = [table.protocol.title, r"Needs \usepackage{booktabs}.", *table.notes]
    number_count, column_count = table.number_column_count, len(table.headings)
    lines = [
        *(f"% {comment[:500]}" for comment in comments),
        rf"\begin{{tabular}}{{l{'r' * number_count}{'l' * table.text_column_count}}}",
        r"\toprule",
        _line(table.headings),
        r"\midrule",
    ]
    for label, *texts in table.texts:
        numbers = [text.replace("-", "−") for text in texts[:number_count]]
        wrapped = [_wrap_text(text, _TEXT_COLUMN_WIDTH) for text in texts[number_count:]]
        for index, parts in enumerate(list(zip_longest(*wrapped, fillvalue="")) or [()]):
            lines.append(_line([*([label, *numbers] if index == 0 else [""] * (1 + number_count)), *parts]))
    lines.append(r"\bottomrule")
    for footnote in (table.warning, *table.caveats):
        lines += [
            rf"\multicolumn{{{column_count}}}{{l}}{{{_escape(part)}}} \\"
            for part in _wrap_text(footnote, _FOOTNOTE_WIDTH)
        ]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _wrap_text(text: str, width: int) -> list[str]:
    """Split at spaces only, so that each `key=value` stays whole."""
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)


def _line(texts: Iterable[str]) -> str:
    return " & ".join(map(_escape, texts)) + r" \\"


def _escape(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9 .,=()+]", lambda match: _spell(match[0]), text)


def _spell(character: str) -> str:
    if character in _SPELLINGS or character.isascii():
        return _SPELLINGS.get(character, character)
    decomposed = unicodedata.normalize("NFD", character)
    letter, marks = decomposed[0], decomposed[1:]
    if letter.isascii() and letter.isalpha() and (accent := _ACCENTS.get(marks)):
        return f"\\{accent}{{{letter}}}"
    return f"(U+{ord(character):04X})"  # pdfLaTeX stops at a character that it has no font for
