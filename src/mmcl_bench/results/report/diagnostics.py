"""What a report keeps of a finished run for the challenges' panels, named as in results/challenges.py."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mmcl_bench.hashing import digest
from mmcl_bench.results.challenges import challenge_metrics
from mmcl_bench.results.metrics import Metrics, mean_of
from mmcl_bench.results.record import CACHE_PHASE, DIAGNOSTICS_PHASE, Record

EXCLUDED_PHASES = (DIAGNOSTICS_PHASE, CACHE_PHASE)  # their time is not the method's

Curves = dict[str, NDArray[np.float64]]  # at 0 to T tasks; NaN where undefined


@dataclass(frozen=True)
class Diagnosed:
    values: Metrics = field(default_factory=dict)
    curves: Curves = field(default_factory=dict)


def diagnosed(record: Record) -> Diagnosed:
    def versioned(key: str) -> str:
        """Probes do not split protocols, so two of one name must not be averaged unless they are the same."""
        if not key.startswith("zero_shot/probe"):
            return key
        name = key.split("/", 2)[2]
        options = record.config.get("diagnostics", {}).get("probes", {}).get(name)
        return f"{key}@{digest(options, record.provenance.auxiliary.get(f'probes/{name}'))[:6]}"

    values = challenge_metrics(record) | _missing(record) | _cost(record)
    values["zero_shot/transfer"] = record.metrics.get("transfer")
    return Diagnosed(
        {versioned(key): value for key, value in values.items()},
        {versioned(key): np.array(curve, float) for key, curve in _curves(record).items()},
    )


def _missing(record: Record) -> Metrics:
    by_task = list(zip(record.tasks, record.diagnostics.missing, strict=False))  # older records have none
    gaps = {(split, name) for _, missing in by_task for split, rates in missing.items() for name in rates}
    return {
        f"imbalance/missing_{split}/{name}": mean_of(
            [missing.get(split, {}).get(name, 0) for task, missing in by_task if name in task.modalities]
        )
        for split, name in gaps
    }


def _cost(record: Record) -> Metrics:
    cost = record.cost.model_dump(exclude={"seconds", "encoded_items"})
    seconds = {
        f"seconds/{phase}": value for phase, value in record.cost.seconds.items() if phase not in EXCLUDED_PHASES
    }
    return {f"cost/{key}": value for key, value in (cost | seconds).items()}


def _curves(record: Record) -> dict[str, list[float | None]]:
    found, tasks = record.diagnostics, range(len(record.tasks))
    curves = {f"zero_shot/probe/{name}": scores for name, scores in found.probes.items()}
    for name, rows in found.modalities.items():
        own = [task for task in tasks if rows[0][task] is not None]
        learned = (np.array([rows[i + 1][j] for j in own if j <= i], float) for i in tasks)
        curves[f"imbalance/accuracy/{name}"] = [None, *map(mean_of, learned)]
    for name in {name for point in found.gradient_share for name in point.shares}:
        by_task = ([p.shares.get(name, 0) for p in found.gradient_share if p.task == task + 1] for task in tasks)
        curves[f"imbalance/gradient_share/{name}"] = [None, *map(mean_of, by_task)]
    for key in {key for measures in found.alignment for key in measures}:
        curves[f"interaction/{key}"] = [measures.get(key) for measures in found.alignment]
    if len(record.baseline) == len(tasks) > 1:
        changes = np.array(record.matrix, float) - np.array(record.baseline, float)
        curves["zero_shot/change"] = [None, None, *(mean_of(changes[:task, task]) for task in tasks[1:])]
    return curves
