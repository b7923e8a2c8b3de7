"""Numbers as spreadsheets format them, with a decimal point or a decimal comma."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Literal

DecimalMark = Literal["point", "comma"]


def _compile_number(decimal_mark: str, group_mark: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group_mark} '’]\d{{3}})+"
    return re.compile(rf"([-+]?)({grouped}|\d*)(?:[{decimal_mark}](\d*))?([eE][-+]?\d+)?")


_NUMBER: dict[DecimalMark, re.Pattern[str]] = {"point": _compile_number(".", ","), "comma": _compile_number(",", ".")}
_ACCOUNTING_NEGATIVE = re.compile(r"^\((.+)\)$|^(.+)-$")


def parse_number(text: str, decimal_mark: DecimalMark) -> float | None:
    """Return the value of `text`, such as -1,234.5, (1,234.5) or 1 234,5-, or None if it is not a number."""
    text = unicodedata.normalize("NFKC", text).strip().replace("−", "-")
    match = _NUMBER[decimal_mark].fullmatch(_ACCOUNTING_NEGATIVE.sub(r"-\1\2", text))
    if not match or not (match[2] or match[3]):
        return None
    digits = "".join(filter(str.isdigit, match[2]))
    return float(f"{match[1]}{digits}.{match[3] or ''}{match[4] or ''}")


def infer_decimal_mark[Key](cells: Iterable[tuple[Key, str]], locate: Callable[[Key], str]) -> DecimalMark:
    """Infer the decimal mark from the cells that are a number under only one of the two conventions.

    Args:
        cells: Each cell's key and text.
        locate: Returns the location of a key, for the error message.

    Raises:
        ValueError: If the cells use both marks, or if no cell disambiguates a value such as 1,234.
    """
    evidence: dict[str, str] = {}
    for key, text in cells:
        with_point, with_comma = parse_number(text, "point"), parse_number(text, "comma")
        if with_point == with_comma:
            continue
        kind = "comma" if with_point is None else "point" if with_comma is None else "ambiguous"
        if kind not in evidence and (kind != "ambiguous" or "," in text):
            evidence[kind] = f"{text!r} ({locate(key)})"
    if "point" in evidence and "comma" in evidence:
        raise ValueError(
            f"{evidence['point']} has a decimal point, and {evidence['comma']} a decimal comma. Use one decimal mark."
        )
    if evidence.keys() == {"ambiguous"}:
        raise ValueError(
            f"The comma in {evidence['ambiguous']} is either a decimal mark or a thousands separator. Set "
            "dataset.decimal=comma or dataset.decimal=point."
        )
    return "comma" if "comma" in evidence else "point"
