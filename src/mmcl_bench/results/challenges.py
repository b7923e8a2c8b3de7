"""The diagnostics of a run as single numbers, named `challenge/measure` or `challenge/measure/subject`."""

from collections import defaultdict
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from mmcl_bench.results.metrics import Metrics, compute_metrics, forgetting_by_task, mean_of
from mmcl_bench.results.record import Record


def challenge_metrics(record: Record) -> Metrics:
    """After the last finished task. What was not measured is left out; what is undefined is None."""
    if not record.matrix:
        return {}
    found = record.diagnostics
    metrics = _single_modalities(record) | _gradient_shares(record) | _zero_shot(record)
    if found.alignment:
        metrics |= {f"interaction/{key}": value for key, value in found.alignment[-1].items()}
    if found.routing:
        metrics["routing/accuracy"] = mean_of(np.array(found.routing[-1], float))
    return metrics


def _single_modalities(record: Record) -> Metrics:
    if not (matrices := {name: np.array(rows, float) for name, rows in record.diagnostics.modalities.items()}):
        return {}
    done = len(record.matrix)
    # The untrained model answers wherever a task has the modality.
    has = {name: ~np.isnan(rows[0, :done]) for name, rows in matrices.items()}
    metrics: Metrics = {}
    for name, rows in matrices.items():
        metrics[f"imbalance/accuracy/{name}"] = mean_of(rows[-1, :done][has[name]])
        metrics[f"imbalance/forgetting/{name}"] = mean_of(forgetting_by_task(rows[1:])[has[name][:-1]])
    return metrics | {"imbalance/fusion_gain": _fusion_gain(record, matrices, has)}


def _fusion_gain(
    record: Record, matrices: dict[str, NDArray[np.float64]], has: dict[str, NDArray[np.bool_]]
) -> float | None:
    """Tasks with the same modalities share one best, since the best of each task would be the luckiest."""
    alike = defaultdict(list)
    for number, task in enumerate(record.tasks[: len(record.matrix)]):
        if len(task.modalities) > 1 and (names := tuple(name for name in has if has[name][number])):
            alike[names].append(number)
    fused = np.array(record.matrix[-1], float)
    gains: list[float] = []
    for names, tasks in alike.items():
        gains += list(fused[tasks] - np.max([matrices[name][-1, tasks].mean() for name in names]))
    return mean_of(gains)


def _gradient_shares(record: Record) -> Metrics:
    points = [point.shares for point in record.diagnostics.gradient_share]
    names = dict.fromkeys(name for shares in points for name in shares)
    return {f"imbalance/gradient_share/{name}": fmean(shares[name] for shares in points) for name in names}


def _zero_shot(record: Record) -> Metrics:
    transfer = compute_metrics(record.matrix)["transfer"]
    untrained = mean_of(np.array(record.baseline[1 : len(record.matrix)], float))
    metrics = {"zero_shot/untrained": untrained, "zero_shot/change": _minus(transfer, untrained)}
    for name, scores in record.diagnostics.probes.items():
        metrics[f"zero_shot/probe/{name}"] = scores[-1]
        metrics[f"zero_shot/probe_change/{name}"] = _minus(scores[-1], scores[0])
    return metrics


def _minus(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else first - second
