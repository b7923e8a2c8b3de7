"""Taking modalities away from some of a stream's samples."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mmcl_bench.config.challenges import Missing, Rates
from mmcl_bench.data.records import Array
from mmcl_bench.errors import UserError
from mmcl_bench.hashing import derive_seed
from mmcl_bench.scenarios.input_statistics import add_feature_statistics
from mmcl_bench.scenarios.stream import Part, Stream, Task

_ROUNDING = 1e-9


def with_missing(stream: Stream, missing: Missing, seed: int) -> Stream:
    """Which samples lack a modality depends on the seed alone, so every method meets the same gaps."""

    def thinned(split: str, parts: list[Part], given: Rates) -> list[Part]:
        by_task = _rates_by_task(f"missing.{split}", given, stream.outline.tasks)
        return [
            _thin(part, rates, derive_seed(seed, "missing", split, number)) if rates else part
            for number, (part, rates) in enumerate(zip(parts, by_task, strict=True))
        ]

    stream = replace(
        stream, train=thinned("train", stream.train, missing.train), test=thinned("test", stream.test, missing.test)
    )
    return add_feature_statistics(stream) if missing.train else stream  # hidden values must not enter the scales


def presence(part: Part, modality: str) -> Array:
    """Whether each of the part's rows has the modality."""
    return part.table.columns[modality].index[part.rows] >= 0


def missing_rates(stream: Stream) -> list[dict[str, dict[str, float]]]:
    """For each task and split, the share of samples without each modality. The data's own gaps count too."""

    def of(task: Task, part: Part) -> dict[str, float]:
        return {name: rate for name in task.modalities if (rate := float(np.mean(~presence(part, name))))}

    return [
        {split: rates for split, part in zip(("train", "test"), parts, strict=True) if (rates := of(task, part))}
        for task, *parts in zip(stream.outline.tasks, stream.train, stream.test, strict=True)
    ]


def without(part: Part, absent: Mapping[str, Array | bool]) -> Part:
    """The part, with each of these modalities absent from the marked rows."""
    table = part.table.select(part.rows)
    columns = {
        name: replace(column, index=np.where(absent.get(name, False), -1, column.index))
        for name, column in table.columns.items()
    }
    return Part(replace(table, columns=columns), np.arange(len(table)))


def _thin(part: Part, rates: dict[str, float], seed: int) -> Part:
    """The shuffled rows form a ring, and each modality leaves the stretch after the last one's.

    So the rates are exact, and a sample loses as few modalities as they allow.
    """
    count = len(part.rows)
    place = np.random.default_rng(seed).permutation(count)
    ends = np.floor(np.cumsum([0, *rates.values()]) * count + 0.5 + _ROUNDING)
    absent = {name: (place - ends[k]) % count < ends[k + 1] - ends[k] for k, name in enumerate(rates)}
    # The data may have gaps of its own.
    keeps_one = np.any([presence(part, name) & ~absent[name] for name in rates], axis=0)
    return without(part, {name: rows & keeps_one for name, rows in absent.items()})


def _rates_by_task(key: str, given: Rates, tasks: list[Task]) -> list[dict[str, float]]:
    """For each task, a rate for each of its modalities; or none, if it loses nothing."""
    spare = sorted({name for task in tasks if len(task.modalities) > 1 for name in task.modalities})
    lists = {name: rate if isinstance(rate, list) else [rate] * len(tasks) for name, rate in given.items()}
    for name, rates in lists.items():
        if name not in spare:
            advice = f"Use one of: {', '.join(spare)}." if spare else "Use a multimodal data set, such as av_digits."
            raise UserError(f"{key}.{name}: no task has {name} beside another modality. {advice}")
        if len(rates) != len(tasks):
            raise UserError(f"{key}.{name} has {len(rates)} rates for {len(tasks)} tasks. Give one, or one for each.")
    by_task = []
    for number, task in enumerate(tasks):
        own = {name: lists[name][number] if name in lists else 0 for name in sorted(task.modalities)}
        loses = len(own) > 1 and any(own.values())
        if loses:
            _check(key, own, task, number)
        by_task.append(own if loses else {})
    return by_task


def _check(key: str, rates: dict[str, float], task: Task, number: int) -> None:
    if task.objective == "retrieve" or (task.objective == "generate" and rates.get("text")):
        needed = "both sides of every pair" if task.objective == "retrieve" else "its questions"
        raise UserError(
            f"{key}: task {number + 1} needs {needed}. Give it a rate of 0, in a list with one for each task."
        )
    if sum(rates.values()) > len(rates) - 1 + _ROUNDING:
        raise UserError(
            f"{key}: some samples of task {number + 1} would have no modality left. The rates of its "
            f"{len(rates)} modalities may add up to {len(rates) - 1} at most."
        )
