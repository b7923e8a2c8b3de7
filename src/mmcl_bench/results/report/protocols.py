"""Groups runs into protocols, which are never mixed, and each protocol's runs into rows, which are averaged."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from statistics import mode

import numpy as np
from numpy.typing import NDArray

from mmcl_bench.errors import UserError
from mmcl_bench.results.caveats import format_percent
from mmcl_bench.results.report.diagnostics import Curves, Diagnosed
from mmcl_bench.results.report.estimates import Estimate, estimate, paired_difference
from mmcl_bench.results.report.labels import Described, digest, group_by, tell_apart
from mmcl_bench.results.report.recipes import list_differing_keys
from mmcl_bench.results.report.runs import MEASURES, Run, Settings

DEFAULT_REFERENCE = "finetune"


@dataclass(eq=False)
class Row:
    """One method, with one recipe and one version of the code."""

    name: str
    runs: list[Run]
    counted: dict[int, Run]  # by seed
    left_out: dict[Run, str]  # with the reason
    missing_seeds: list[int]

    @property
    def tuning(self) -> str:
        return "; ".join(sorted({run.tuning for run in self.runs if run.tuning}))

    @property
    def recipe(self) -> Settings:
        return self.runs[0].recipe

    @property
    def collapsed_count(self) -> int:
        """The number of seeds in which training collapsed."""
        return len({run.seed for run in self.runs if run.collapse})

    @cached_property
    def label(self) -> str:
        seed_count = len({run.seed for run in self.runs})
        marks = ["tuned"] if self.tuning else []
        if count := self.collapsed_count:
            marks.append("collapsed" if count == seed_count else f"{count} of {seed_count} collapsed")
        return f"{self.name} ({', '.join(marks)})" if marks else self.name

    @cached_property
    def caveats(self) -> list[str]:
        return list(dict.fromkeys(caveat for run in self.counted.values() for caveat in run.caveats))

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return {key: estimate(self._by_seed(key).values()) for key in MEASURES}

    @cached_property
    def matrix(self) -> NDArray[np.float64]:
        """The mean over seeds; NaN where any of them has no score."""
        return np.mean([run.matrix for run in self.counted.values()], axis=0)

    @property
    def curve(self) -> NDArray[np.float64]:
        """Average accuracy after each task."""
        return np.tril(self.matrix).sum(axis=1) / np.arange(1, len(self.matrix) + 1)

    @cached_property
    def challenges(self) -> dict[str, Estimate]:
        keys = {key for found in self._diagnosed.values() for key in found.values}
        return {key: estimate(self._by_seed(key).values()) for key in sorted(keys)}

    @property
    def challenge_curves(self) -> Curves:
        """Means over the seeds that have the curve."""
        by_key = group_by((item for found in self._diagnosed.values() for item in found.curves.items()), itemgetter(0))
        return {key: np.mean([curve for _, curve in items], axis=0) for key, items in by_key.items()}

    @cached_property
    def _diagnosed(self) -> dict[int, Diagnosed]:
        """A seed that was repeated with further diagnostics, and the same scores, adds those."""
        merged = {seed: run.diagnosed for seed, run in self.counted.items()}
        for run in self.left_out:
            if run.seed in merged and np.array_equal(run.matrix, self.counted[run.seed].matrix, equal_nan=True):
                first, more = merged[run.seed], run.diagnosed
                merged[run.seed] = Diagnosed(more.values | first.values, more.curves | first.curves)
        return merged

    def minus(self, reference: "Row", key: str) -> Estimate:
        return Estimate(0) if reference is self else paired_difference(self._by_seed(key), reference._by_seed(key))

    def _by_seed(self, key: str) -> dict[int, float | None]:
        if key not in MEASURES:
            return {seed: found.values.get(key) for seed, found in self._diagnosed.items()}
        return {seed: run.measures[key] for seed, run in self.counted.items()}


@dataclass(eq=False)
class Protocol:
    title: str
    file_stem: str  # does not depend on what else is reported, so a paper's \input keeps working
    settings: Settings
    data: str
    memory_budget: int | None  # None if no row has a memory
    rows: list[Row]
    references: list[Row]  # the rows of the reference method; never empty

    @property
    def reference(self) -> Row:
        return self.references[0]

    def get_reference(self, row: Row) -> Row:
        """Return the reference row whose recipe is closest to that of `row`. References use the first of them."""
        if row in self.references:
            return self.reference
        return min(self.references, key=lambda reference: len(list_differing_keys(row.recipe, [reference.recipe])))

    @property
    def split(self) -> str:
        return _split(self.settings)

    @property
    def counted_runs(self) -> list[Run]:
        return [run for row in self.rows for run in row.counted.values()]

    def leading_rows(self, count: int) -> list[Row]:
        """The reference and the most accurate of the other rows with results, in table order."""

        def rank(row: Row) -> tuple[bool, float]:
            return row is not self.reference, -(row.estimates["average_accuracy"].mean or 0)

        leaders = sorted((row for row in self.rows if row.counted), key=rank)[:count]
        return [row for row in self.rows if row in leaders]


def group_runs(runs: Sequence[Run], reference: str | None = None) -> list[Protocol]:
    """Test protocols first. `reference` is a row's label or a method's name."""
    groups = list(_group_by_protocol(runs))
    weight_names = {content_id: name for run in runs for content_id, name in run.weight_names.items()}
    described = [_describe_protocol(group[0], budget, weight_names) for budget, group in groups]
    protocols = []
    for (budget, group), (stem, settings, data), title in zip(
        groups, described, tell_apart(described, "data"), strict=True
    ):
        rows = _rows(group)
        slug = re.sub(r"[^a-z0-9]+", "-", stem.lower())[:80].strip("-")
        file_stem = f"{slug or 'runs'}-{digest(repr((sorted(group[0].protocol_settings.items()), data, budget)))}"
        protocols.append(Protocol(title, file_stem, settings, data, budget, rows, _choose_references(rows, reference)))
    if reference is not None and not any(_matching(protocol.rows, reference) for protocol in protocols):
        methods = ", ".join(sorted({run.method for run in runs}))
        raise UserError(f"No row is called {reference!r}. Give --reference a row's label or one of: {methods}.")
    return sorted(protocols, key=lambda protocol: (protocol.split != "test", _natural_order(protocol.title)))


def _group_by_protocol(runs: Sequence[Run]) -> Iterator[tuple[int | None, list[Run]]]:
    """Yield each protocol's memory budget and runs. A run without a memory is valid under every budget."""
    for group in group_by(runs, lambda run: (frozenset(run.protocol_settings.items()), run.data)).values():
        budgets: list[int | None] = [*sorted({run.memory_budget for run in group if run.memory_budget is not None})]
        for budget in budgets or [None]:
            yield budget, [run for run in group if run.memory_budget in (budget, None)]


def _describe_protocol(run: Run, memory_budget: int | None, weight_names: dict[str, str]) -> Described:
    settings = {
        key: f"{weight_names[value]}@{value}" if key.endswith(".weights") and value in weight_names else value
        for key, value in run.protocol_settings.items()
    }
    if memory_budget is not None:
        settings["memory_size"] = str(memory_budget)
    return Described(_stem(settings), settings, run.data)


def _split(settings: Settings) -> str:
    return settings.get("eval.split", "test")


def _stem(settings: Settings) -> str:
    names = (settings.get(f"{group}.name") for group in ("dataset", "scenario", "backbone"))
    stem = " · ".join(filter(None, names)) or "runs"
    return stem if _split(settings) == "test" else f"{stem} ({_split(settings)} split)"


def _rows(runs: Sequence[Run]) -> list[Row]:
    groups = list(group_by(runs, lambda run: (frozenset(run.recipe.items()), run.code)).values())
    names = tell_apart([Described(run.method, run.recipe, run.code) for run, *_ in groups], "code")
    seeds = sorted({run.seed for run in runs})
    tasks = mode([len(run.task_names) for run in runs if run.status == "finished"] or [0])
    rows = [_row(name, group, seeds, tasks) for name, group in zip(names, groups, strict=True)]
    return sorted(rows, key=lambda row: _natural_order(row.name))


def _row(name: str, runs: list[Run], seeds: Sequence[int], tasks: int) -> Row:
    counted: dict[int, Run] = {}
    left_out: dict[Run, str] = {}
    for run in runs:
        if run.status != "finished":
            progress = f"{run.status}, {len(run.matrix)} of {len(run.task_names)} tasks done"
            left_out[run] = f"{progress}: {run.error}" if run.error else progress
        elif run.collapse:
            left_out[run] = f"{run.collapse}; average accuracy {format_percent(run.measures['average_accuracy'])}"
        elif len(run.task_names) != tasks:
            left_out[run] = f"has {len(run.task_names)} tasks where this protocol's other runs have {tasks}"
        elif (first := counted.setdefault(run.seed, run)) is not run:
            scores = "the same" if np.array_equal(first.matrix, run.matrix, equal_nan=True) else "different"
            left_out[run] = f"repeats {first.folder}, with {scores} scores"
    present = {run.seed for run in runs}
    return Row(name, runs, counted, left_out, [seed for seed in seeds if seed not in present])


def _matching(rows: Sequence[Row], name: str | None) -> list[Row]:
    labelled = [row for row in rows if name in (row.name, row.label)]
    return labelled or [row for row in rows if row.runs[0].method == name]


def _choose_references(rows: Sequence[Row], name: str | None) -> list[Row]:
    """Return the rows with results that match `name`, else those of the default method, else the first such row."""
    scored_rows = [row for row in rows if row.counted]
    return (
        _matching(scored_rows, name)
        or _matching(scored_rows, DEFAULT_REFERENCE)
        or (scored_rows or _matching(rows, name) or [*rows])[:1]
    )


def _natural_order(label: str) -> list[str | float]:
    """Puts strength=20 before strength=100."""
    parts = re.split(r"(\d+(?:\.\d+)?(?:e[-+]\d+)?)", label)
    return [float(part) if i % 2 else part for i, part in enumerate(parts)]
