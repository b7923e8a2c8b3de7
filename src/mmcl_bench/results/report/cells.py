"""Estimates as the text of table cells."""

from collections.abc import Callable
from typing import NamedTuple

from rich.filesize import decimal

from mmcl_bench.results.report.estimates import Estimate


class Cell(NamedTuple):
    text: str
    value: float | None = None  # to sort by


def cell(estimate: Estimate | None, seeds: int, show: Callable[[float], str], uncertainty: str = "") -> Cell:
    """It says so if it rests on fewer than its row's `seeds`."""
    if estimate is None or estimate.mean is None:
        return Cell("–")
    return Cell(
        show(estimate.mean) + uncertainty + (f" (n={estimate.n})" if estimate.n != seeds else ""), estimate.mean
    )


def with_error(estimate: Estimate | None, seeds: int, show: Callable[[float], str], wanted: bool = True) -> Cell:
    error = estimate.standard_error if estimate and wanted else None
    return cell(estimate, seeds, show, "" if error is None else f" ± {show(error).removeprefix('+')}")


def percent(fraction: float) -> str:
    return f"{100 * fraction:z.1f}"


def signed_percent(fraction: float) -> str:
    return f"{100 * fraction:+z.1f}"


def duration(seconds: float) -> str:
    unit, length = ("h", 3600) if seconds >= 7200 else ("min", 60) if seconds >= 120 else ("s", 1)
    return f"{seconds / length:.1f} {unit}"


def size(count: float) -> str:
    return decimal(round(count))


def amount(count: float) -> str:
    thousands = min((len(f"{count:.0f}") - 1) // 3, 6)
    return f"{count:,.0f}" if count < 1e5 else f"{count / 1000**thousands:.1f} {' kMGTPE'[thousands]}"
