"""The report as CSV, unrounded: scores run from 0 to 1, and an undefined value is an empty field."""

import csv
import io
from collections.abc import Sequence

from mmcl_bench.results.report.estimates import Estimate
from mmcl_bench.results.report.protocols import Protocol, Row
from mmcl_bench.results.report.recipes import describe_recipe
from mmcl_bench.results.report.runs import MEASURES, METRICS, Run, printable

Line = dict[str, str | float | None]


def render_summary(protocols: Sequence[Protocol]) -> str:
    """A line for each row."""
    return _as_csv([_summary(protocol, row) for protocol in protocols for row in protocol.rows])


def render_runs(protocols: Sequence[Protocol], skipped: Sequence[str]) -> str:
    """A line for each run, counted or not, and for each thing skipped. A run in several tables names the first."""
    lines_by_run: dict[Run, Line] = {}
    for protocol in protocols:
        for row in protocol.rows:
            for run in row.runs:
                lines_by_run.setdefault(run, _describe_run(protocol, row, run))
    lines = list(lines_by_run.values())
    for note in skipped:
        lines.append({"status": "skipped", "counted": False, "note": note})
    return _as_csv(lines)


def render_challenges(protocols: Sequence[Protocol]) -> str:
    """A line for each measure of each row."""
    lines: list[Line] = [
        {
            **_names(protocol, row),
            "measure": printable(key),
            **{"mean": estimate.mean, "se": estimate.standard_error, "n": estimate.n},
            "reference": reference.label,
            **_difference("diff", row.minus(reference, key)),
        }
        for protocol in protocols
        for row in protocol.rows
        for reference in [protocol.get_reference(row)]
        for key, estimate in row.challenges.items()
    ]
    return _as_csv(lines) if lines else ""


def _difference(name: str, difference: Estimate) -> Line:
    low, high = difference.interval or (None, None)
    return {name: difference.mean, f"{name}_low": low, f"{name}_high": high, f"{name}_n": difference.n}


def _names(protocol: Protocol, row: Row) -> Line:
    return {"protocol": protocol.title, "protocol_id": protocol.file_stem, "split": protocol.split, "label": row.label}


def _describe_run(protocol: Protocol, row: Row, run: Run) -> Line:
    return {
        **_names(protocol, row),
        "seed": run.seed,
        "folder": run.folder,
        "status": run.status,
        "counted": run not in row.left_out,
        "note": row.left_out.get(run),
        **(run.measures if run.status == "finished" else dict.fromkeys(MEASURES)),
        "memory_size": run.memory_budget,
        "collapsed": bool(run.collapse),
        "test_rows": run.test_row_count,
        "overlap_rows": run.overlap_size,
        "caveats": " ".join(run.caveats),
    }


def _summary(protocol: Protocol, row: Row) -> Line:
    reference = protocol.get_reference(row)
    line: Line = {
        **_names(protocol, row),
        "method": row.runs[0].method,
        "settings": " ".join(f"{key}={value}" for key, value in row.recipe.items()),
        "code": row.runs[0].code,
        "tuning": row.tuning,
        "n": len(row.counted),
        "not_counted": len(row.left_out),
        "missing": len(row.missing_seeds),
        "reference": reference.label,
        "recipe": describe_recipe(row.recipe, [other.recipe for other in protocol.rows]),
        "memory_size": row.runs[0].memory_budget,
        "collapsed": row.collapsed_count,
        "test_rows": min(run.test_row_count for run in row.runs),
        "caveats": " ".join(row.caveats),
    }
    for key, estimate in row.estimates.items():
        line |= {key: estimate.mean, f"{key}_se": estimate.standard_error, f"{key}_n": estimate.n}
    for key in METRICS:
        line |= _difference(f"{key}_diff", row.minus(reference, key))
    return line


def _as_csv(lines: Sequence[Line]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(lines[0]))
    writer.writeheader()
    writer.writerows({key: _defuse(value) for key, value in line.items()} for line in lines)
    return text.getvalue()


def _defuse(value: str | float | None) -> str | float | None:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
