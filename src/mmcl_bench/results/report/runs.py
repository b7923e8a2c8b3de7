"""Finds the records under some folders, and keeps of each what a report needs."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError

from mmcl_bench.errors import UserError, describe_invalid
from mmcl_bench.results import caveats
from mmcl_bench.results.identity import flatten, identity, method_name
from mmcl_bench.results.metrics import KEYS
from mmcl_bench.results.protocol import MEMORY_KEYS, get_memory_budget, is_protocol_key
from mmcl_bench.results.record import RECORD_NAME, Record, Status, load_record
from mmcl_bench.results.report.diagnostics import EXCLUDED_PHASES, Diagnosed, diagnosed
from mmcl_bench.results.summary import CAPTION_LABELS, average_defined

METRICS = tuple(key for key in KEYS if key != "fwt_to_last")  # that one subtracts scores of different tasks
WITHOUT_OVERLAP = "average_accuracy_without_overlap"
MEASURES = (*METRICS, WITHOUT_OVERLAP, *CAPTION_LABELS, "seconds", "kept_bytes")

Settings = dict[str, str]
_Amount = Annotated[float, Field(ge=0, le=1e18)]


@dataclass(frozen=True, eq=False)
class Run:
    folder: str
    status: Status
    error: str
    seed: int
    method: str
    recipe: Settings
    protocol_settings: Settings  # without the memory budget, which a run may lack
    memory_budget: int | None
    weight_names: dict[str, str]  # by content id, for display only
    tuning: str
    code: str
    data: str
    task_names: list[str]
    matrix: NDArray[np.float64]  # NaN where the record has null
    measures: dict[str, float | None]
    diagnosed: Diagnosed
    test_row_count: int
    has_unequal_test_sizes: bool
    overlap_size: int
    collapse: str  # empty unless training collapsed
    caveats: list[str]


class _Named(BaseModel):
    name: str
    memory_size: Annotated[float, Field(strict=True, ge=0)] | None = None


class _Diagnostics(BaseModel):
    probes: dict[str, Any] = {}


class _Config(BaseModel):
    seed: int
    method: _Named
    addon: _Named | None = None
    eval: dict[str, Any] = {}
    diagnostics: _Diagnostics = _Diagnostics()


class _Reportable(BaseModel):
    """What a report relies on and the record's own schema leaves open. The bounds also refuse NaN."""

    config: _Config
    metrics: dict[str, Annotated[float, Field(ge=-1, le=1)] | None]
    seconds: dict[str, _Amount]
    kept_bytes: _Amount
    flops: Annotated[float, Field(ge=0, le=1e30)]
    code: list[str] = Field(min_length=1)


def find_runs(folders: Sequence[Path]) -> tuple[list[Run], list[str]]:
    """The readable runs, and a sentence for each thing that was skipped."""
    for folder in folders:
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder. Give the folder that holds your runs, such as outputs/.")
    runs: list[Run] = []
    skipped: list[str] = []
    for folder in _run_folders(folders, skipped):
        try:
            runs.append(_read_run(folder))
        except UserError as error:
            skipped.append(str(error))
    skipped = [printable(sentence) for sentence in skipped]
    if not runs:
        raise UserError("\n".join([f"No readable {RECORD_NAME} under {', '.join(map(str, folders))}.", *skipped]))
    return runs, skipped


def printable(text: str) -> str:
    """One line with no control characters, which would be commands to a terminal or to TeX."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in text)


def _run_folders(roots: Sequence[Path], skipped: list[str]) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        skipped.append(f"Cannot read {error.filename}: {error.strerror}.")

    visited: dict[Path, str] = {}
    found: list[Path] = []
    for root in roots:
        for folder, children, files in os.walk(root, onerror=unreadable, followlinks=True):
            real = Path(folder).resolve()
            if real in visited:
                children.clear()
                if any(run.is_relative_to(real) for run in found):
                    skipped.append(f"{folder} was already read as {visited[real]}; its runs count once.")
                continue
            visited[real] = folder
            children.sort()
            if RECORD_NAME in files:
                found.append(real)
                yield Path(folder)


# Seeds are averaged over, and devices decide only rounding. Neither is protocol or recipe.
_IGNORED_GROUPS = ("seed", "tuning", "diagnostics")
_DEVICE_KEYS = ("trainer.accelerator", "trainer.devices", "trainer.num_nodes", "trainer.strategy")
_WEIGHTS_ID_LENGTH = 8


def _read_run(folder: Path) -> Run:
    record = load_record(folder)
    damaged = f"{folder / RECORD_NAME} is damaged"
    metrics = {key: record.metrics.get(key) for key in METRICS}
    metrics[WITHOUT_OVERLAP] = (record.metrics_without_overlap or {}).get("average_accuracy")
    try:
        checked = _Reportable.model_validate(
            {"config": record.config, "metrics": metrics, "code": record.provenance.code, **dict(record.cost)}
        )
    except ValidationError as error:
        raise UserError(f"{damaged} ({describe_invalid(error)}).") from error
    if record.status == "finished" and not record.tasks:
        raise UserError(f"{damaged} (it is marked finished but has no tasks).")

    protocol_settings, recipe = _split_settings(record)
    for name in CAPTION_LABELS:  # after the bounds check, because CIDEr can exceed 1
        metrics[name] = average_defined((record.caption_scores.get(name) or [[]])[-1])
    tuning = record.config.get("tuning")
    phase_seconds = [time for phase, time in checked.seconds.items() if phase not in EXCLUDED_PHASES]
    return Run(
        folder=printable(str(folder)),
        status=record.status,
        error=printable(record.error or ""),
        seed=checked.config.seed,
        method=printable(method_name(record.config)),
        recipe=recipe,
        protocol_settings=protocol_settings,
        memory_budget=get_memory_budget(record.config),
        weight_names=_get_weight_names(record),
        tuning="" if tuning is None else _as_typed(tuning),
        code=printable(checked.code[-1]),
        data=printable(record.provenance.data),
        task_names=[printable(task.name) for task in record.tasks],
        matrix=np.array(record.matrix, float),
        measures={
            **metrics,
            "seconds": sum(phase_seconds) if phase_seconds else None,
            "kept_bytes": checked.kept_bytes,
        },
        diagnosed=diagnosed(record) if record.status == "finished" else Diagnosed(),
        test_row_count=caveats.count_test_rows(record),
        has_unequal_test_sizes=caveats.has_unequal_test_sizes(record),
        overlap_size=sum(task.overlap_size for task in record.tasks),
        collapse=caveats.describe_collapse(record),
        caveats=[printable(caveat) for caveat in (*caveats.describe_evaluation(record), *record.notes)],
    )


def _split_settings(record: Record) -> tuple[Settings, Settings]:
    """Return the protocol, in which content ids stand for the pretrained weights, and the recipe."""
    values, provenance = identity(record.config), record.provenance
    values |= {f"{node}.weights": content_id[:_WEIGHTS_ID_LENGTH] for node, content_id in provenance.weights.items()}
    if provenance.precision:
        values["trainer.precision"] = provenance.precision
    for name, fingerprint in provenance.auxiliary.items():
        if name.startswith("declared/"):
            values[f"auxiliary.{name.removeprefix('declared/')}"] = fingerprint[:8]
    protocol_settings: Settings = {}
    recipe: Settings = {}
    for key, value in values.items():
        group, _, option = key.partition(".")
        if group in _IGNORED_GROUPS or key in _DEVICE_KEYS:
            continue
        if is_protocol_key(key) and key not in MEMORY_KEYS:
            protocol_settings[printable(key)] = _as_typed(value)
        # backbone.image.lora_rank only repeats backbone.lora_rank, unless it was overridden.
        elif not (group == "backbone" and "." in option and value == values.get(f"backbone.{key.rpartition('.')[2]}")):
            recipe[printable(key)] = _as_typed(value)
    return protocol_settings, recipe


def _get_weight_names(record: Record) -> dict[str, str]:
    config = flatten(record.config)
    return {
        content_id[:_WEIGHTS_ID_LENGTH]: printable(Path(str(config.get(f"{node}.pretrained", ""))).name)
        for node, content_id in record.provenance.weights.items()
    }


def _as_typed(value: Any) -> str:
    """A setting as on the command line. 100 and 100.0 are the same setting."""
    if isinstance(value, list):
        return f"[{','.join(map(_as_typed, value))}]"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return printable(value if isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False))
