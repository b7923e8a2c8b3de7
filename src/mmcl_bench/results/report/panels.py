"""A table for each challenge of multimodal continual learning, and which of its columns have charts."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from mmcl_bench.results.report.cells import Cell, amount, duration, percent, signed_percent, size, with_error
from mmcl_bench.results.report.protocols import Protocol
from mmcl_bench.results.report.runs import printable


class Measure(NamedTuple):
    heading: str  # {} is the modality, probe or phase
    show: Callable[[float], str] = percent
    axis: str = "%"  # of its chart
    along: str = "Tasks learned"


def _degrees(value: float) -> str:
    return f"{value:.1f}°"


def _three_places(value: float) -> str:
    return f"{value:z.3f}"


_MEASURES = {
    "imbalance/missing_train": Measure("No {} in training"),
    "imbalance/missing_test": Measure("No {} at test"),
    "imbalance/accuracy": Measure("Accuracy, {} alone"),
    "imbalance/forgetting": Measure("Forgetting, {} alone"),
    "imbalance/fusion_gain": Measure("Fused − best alone", signed_percent),
    "imbalance/gradient_share": Measure("Gradient share, {}", along="During task"),
    "interaction/rotation": Measure("Rotation, {}", _degrees, "Degrees"),
    "interaction/rotation_from_previous": Measure("Rotation in the last task, {}", _degrees, "Degrees"),
    "interaction/angle_change": Measure("Angle change, {}", _degrees, "Degrees"),
    "interaction/paired_cosine": Measure("Paired cosine", _three_places, "Cosine"),
    "interaction/modality_gap": Measure("Modality gap", _three_places, "Distance"),
    "interaction/recall_at_1": Measure("Recall@1"),
    "cost/seconds": Measure("Time, {}", duration),
    "cost/steps": Measure("Steps", amount),
    "cost/flops": Measure("FLOPs", amount),
    "cost/peak_memory_bytes": Measure("Peak memory", size),
    "cost/peak_device_memory_bytes": Measure("Peak on device", size),
    "cost/trainable_parameters": Measure("Trainable parameters", amount),
    "cost/total_parameters": Measure("All parameters", amount),
    "cost/kept_bytes": Measure("Kept", size),
    "cost/auxiliary_bytes": Measure("Auxiliary data", size),
    "zero_shot/transfer": Measure("Transfer"),
    "zero_shot/untrained": Measure("Untrained"),
    "zero_shot/change": Measure("Transfer − untrained", signed_percent, along="Task, before it is learned"),
    "zero_shot/probe": Measure("Probe {}"),
    "zero_shot/probe_change": Measure("Change on {}", signed_percent),
    "routing/accuracy": Measure("Sent to their own task"),
}
# A title, what the numbers mean, and what to say when there are none.
_CHALLENGES = {
    "imbalance": (
        "Modality imbalance",
        "Percentages. Alone means with the other modalities absent. A share is of the encoders' gradient norms.",
        "Not measured. It needs several modalities, and with a pretrained backbone diagnostics.modalities=true.",
    ),
    "interaction": (
        "Modality interaction",
        "On one fixed set of test samples. Rotation is how far their features have turned since the start, or "
        "since the task before; angle change is how much the angles between them have changed.",
        "Not measured. Set diagnostics.alignment=true.",
    ),
    "cost": ("Compute cost", "Means over seeds. FLOPs include the method's own passes, but not evaluation.", ""),
    "zero_shot": (
        "Loss of zero-shot ability",
        "Percentages. Transfer is the score on tasks not yet learned, and Untrained the first model's on the same "
        "tasks. Probes are never trained on.",
        "Not measured. It needs two tasks and a method that answers for unlearned ones, or diagnostics.probes.",
    ),
    "routing": ("Routing", "The percentage of test samples for which the method picks the right task.", ""),
}


class Column(NamedTuple):
    key: str
    heading: str
    measure: Measure


@dataclass(frozen=True)
class Panel:
    title: str
    note: str
    columns: list[Column]
    cells: list[list[Cell]]  # for each row with a counted run: its label, then a cell for each column

    @property
    def headings(self) -> list[str]:
        return ["Method", *(column.heading for column in self.columns)]


def panels(protocol: Protocol) -> list[Panel]:
    rows = [row for row in protocol.rows if row.counted]
    columns = _columns({key for row in rows for key, estimate in row.challenges.items() if estimate.n})
    found = []
    for challenge, (title, note, if_empty) in _CHALLENGES.items():
        own = [column for column in columns if column.key.startswith(f"{challenge}/")]
        cells = [
            [
                Cell(row.label, rank),
                *(
                    with_error(row.challenges.get(c.key), len(row.counted), c.measure.show, challenge != "cost")
                    for c in own
                ),
            ]
            for rank, row in enumerate(rows)
        ]
        if rows and (own or if_empty):
            found.append(Panel(title, note if own else if_empty, own, cells))
    return found


def _columns(keys: set[str]) -> list[Column]:
    columns = []
    for prefix, measure in _MEASURES.items():
        subjects = {key: key[len(prefix) + 1 :] for key in sorted(keys) if f"{key}/".startswith(f"{prefix}/")}
        # A probe's version is shown only where two probes have one name.
        names = {
            key: subject.rpartition("@")[0] if "/probe" in prefix else subject for key, subject in subjects.items()
        }
        uses = Counter(names.values())
        for key, name in names.items():
            columns.append(
                Column(key, printable(measure.heading.format(name if uses[name] == 1 else subjects[key])), measure)
            )
    return columns
