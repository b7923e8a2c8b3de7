"""The notes below a table: caveats of its scores, and the runs that are missing or not counted."""

from collections.abc import Iterator

from mmcl_bench.results.caveats import format_list
from mmcl_bench.results.report.protocols import Protocol, Row


def list_table_caveats(protocol: Protocol) -> list[str]:
    """Return each caveat once, prefixed by the labels of its rows unless every row with a score has it."""
    budget = protocol.memory_budget
    caveats = [] if budget is None else [f"Methods with a memory store up to {budget:,} samples."]
    rows = [row for row in protocol.rows if row.counted]
    for caveat in dict.fromkeys(caveat for row in rows for caveat in row.caveats):
        labels = [row.label for row in rows if caveat in row.caveats]
        caveats.append(caveat if len(labels) == len(rows) else f"{format_list(labels)}: {caveat}")
    if any(row.collapsed_count for row in rows):
        caveats.append("Runs that collapsed to chance are not in the means, which therefore overstate their rows.")
    return caveats


def describe_uncounted_runs(row: Row) -> Iterator[str]:
    for run, reason in row.left_out.items():
        yield f"{row.label}, seed {run.seed}, not counted: {run.folder} ({reason})"
    if seeds := row.missing_seeds:
        yield f"{row.label}: missing seed{'s' * (len(seeds) > 1)} {format_list(seeds)}"
