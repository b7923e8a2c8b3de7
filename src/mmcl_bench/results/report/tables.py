"""A protocol's table as plain text, which every format then escapes and lays out in its own way."""

from dataclasses import dataclass

from mmcl_bench.results.report.cells import Cell, cell, duration, percent, signed_percent, size, with_error
from mmcl_bench.results.report.notes import describe_uncounted_runs, list_table_caveats
from mmcl_bench.results.report.panels import Panel, panels
from mmcl_bench.results.report.protocols import Protocol, Row
from mmcl_bench.results.report.recipes import describe_recipe
from mmcl_bench.results.report.runs import WITHOUT_OVERLAP
from mmcl_bench.results.summary import CAPTION_LABELS

_METRIC_HEADINGS = {
    "average_accuracy": "Accuracy",
    WITHOUT_OVERLAP: "Without overlap",
    "final_accuracy": "Final",
    **CAPTION_LABELS,
    "incremental_accuracy": "Incremental",
    "forgetting": "Forgetting",
    "bwt": "BWT",
    "fwt": "FWT",
    "transfer": "Transfer",
}
LEGEND = (
    "Scores are percentages: mean ± standard error over n seeds. Accuracy is the mean over tasks after the last task; "
    "Final pools their test rows, and Incremental is its mean over the stream; BWT and FWT are backward and forward "
    "transfer; Transfer is zero-shot. Δ is paired on the seeds shared with the reference. Kept is the memory held "
    "between tasks. Recipe lists the training settings that differ from the reference row's. – means undefined."
)


@dataclass(frozen=True)
class Table:
    protocol: Protocol
    headings: list[str]
    text_column_count: int  # of the last columns, which hold text and are left-aligned
    cells: list[list[Cell]]  # one list for each of the protocol's rows
    warning: str  # that these are not test scores
    caveats: list[str]  # of the scores
    notes: list[str]  # runs that are missing or not counted
    panels: list[Panel]

    @property
    def texts(self) -> list[list[str]]:
        return [[cell.text for cell in row] for row in self.cells]

    @property
    def number_column_count(self) -> int:
        """The columns between the label and the text columns."""
        return len(self.headings) - 1 - self.text_column_count


def tabulate(protocol: Protocol) -> Table:
    rows, text_columns = protocol.rows, _build_text_columns(protocol)
    columns = {
        "Method": [Cell(row.label) for row in rows],
        "n": [Cell(str(len(row.counted)), len(row.counted)) for row in rows],
        **{
            _METRIC_HEADINGS[key]: [with_error(row.estimates[key], len(row.counted), percent) for row in rows]
            for key in _select_metrics(protocol)
        },
        "Δ accuracy [95% CI]": [_build_difference_cell(row, protocol.get_reference(row)) for row in rows],
        "Time": [cell(row.estimates["seconds"], len(row.counted), duration) for row in rows],
        "Kept": [cell(row.estimates["kept_bytes"], len(row.counted), size) for row in rows],
        **text_columns,
    }
    warning = f"Scored on the {protocol.split} split: these are tuning trials, not test results."
    return Table(
        protocol,
        headings=list(columns),
        text_column_count=len(text_columns),
        cells=[list(cells) for cells in zip(*columns.values(), strict=True)],
        warning="" if protocol.split == "test" else warning,
        caveats=list_table_caveats(protocol),
        notes=[note for row in rows for note in describe_uncounted_runs(row)],
        panels=panels(protocol),
    )


def _select_metrics(protocol: Protocol) -> list[str]:
    runs = protocol.counted_runs
    is_shown = {
        "final_accuracy": any(run.has_unequal_test_sizes for run in runs),
        WITHOUT_OVERLAP: any(run.overlap_size for run in runs),
        **{name: any(run.measures[name] is not None for run in runs) for name in CAPTION_LABELS},
    }
    return [key for key in _METRIC_HEADINGS if is_shown.get(key, True)]


def _build_difference_cell(row: Row, reference: Row) -> Cell:
    if row is reference and row.counted:
        return Cell("reference", 0)
    difference = row.minus(reference, "average_accuracy")
    interval = f" [{', '.join(map(signed_percent, ends))}]" if (ends := difference.interval) else ""
    return cell(difference, len(row.counted), signed_percent, interval)


def _build_text_columns(protocol: Protocol) -> dict[str, list[Cell]]:
    """Return the Reference column if rows have different references, and the Recipe column unless it is empty."""
    rows, primary = protocol.rows, protocol.reference
    references = [protocol.get_reference(row) for row in rows]
    recipes = [
        describe_recipe(
            row.recipe, [other.recipe for other in (rows if row is primary else [primary])], row.name.split()
        )
        for row in rows
    ]
    columns = {"Reference": [reference.label for reference in references]} if len(set(references)) > 1 else {}
    columns |= {"Recipe": recipes} if any(recipes) else {}
    return {heading: _build_sortable_cells(texts) for heading, texts in columns.items()}


def _build_sortable_cells(texts: list[str]) -> list[Cell]:
    ranks = {text: rank for rank, text in enumerate(sorted(texts))}
    return [Cell(text, ranks[text]) for text in texts]
