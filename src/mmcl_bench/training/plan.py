"""Everything about a run that is settled before training: its parts, its stream, and its folder."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, groupby
from pathlib import Path
from typing import Any

import numpy as np

from mmcl_bench.config.components import factory
from mmcl_bench.config.settings import Settings
from mmcl_bench.config.sources import activate_plugins, extend_import_path, track_user_code
from mmcl_bench.data.load import Dataset, load_datasets
from mmcl_bench.errors import UserError
from mmcl_bench.hashing import digest
from mmcl_bench.methods.base import Method
from mmcl_bench.models.base import Model
from mmcl_bench.models.pretrained.weights import weights_in
from mmcl_bench.results.identity import identity, method_name
from mmcl_bench.results.record import Record
from mmcl_bench.scenarios.image_range import build_stream
from mmcl_bench.scenarios.missing import with_missing
from mmcl_bench.scenarios.stream import Part, Scenario, Stream
from mmcl_bench.tracking.build import build_trackers
from mmcl_bench.training.auxiliary import Auxiliary, load_auxiliary
from mmcl_bench.training.compatibility import check_classes, check_methods, check_modalities, check_objectives
from mmcl_bench.training.run_matching import (
    compare_inputs,
    compare_settings,
    find_stored_runs,
    is_continuable,
    read_stored_run,
    replace_values,
)


@dataclass(frozen=True)
class Parts:
    """The configured classes, with their options bound and checked."""

    code: str
    scenario: Scenario
    methods: dict[str, partial[Method]]
    model: partial[Model]
    optimizer: partial[Any]

    @staticmethod
    def of(settings: Settings) -> "Parts":
        code = activate_plugins(settings)
        scenario = {key: value for key, value in settings.scenario.items() if key != "limit"}
        parts = Parts(
            code,
            factory(scenario, "scenario")(),
            {slot: factory(node, slot) for slot, node in settings.methods.items()},
            factory(settings.backbone, "backbone"),
            factory(settings.optimizer, "optimizer"),
        )
        check_objectives(settings, parts.scenario, parts.model)
        check_methods(settings, parts.scenario, parts.methods)
        return parts


@dataclass(frozen=True)
class Plan:
    settings: Settings
    parts: Parts
    stream: Stream
    data_fingerprint: str
    weights: dict[str, str]  # the version of each set of pretrained weights
    auxiliary: Auxiliary = field(default_factory=Auxiliary)
    datasets: Sequence[Dataset] = ()
    left_out: tuple[int, int] = (0, 0)  # training and evaluation rows that no task has
    selected_run_dir: Path = Path()  # under `output_root`; `make_plan` selects it
    stored_defaults: dict[str, Any] = field(default_factory=dict)  # the settings taken from the run that it continues

    @property
    def run_dir(self) -> Path:
        return self.settings.run_dir or self.selected_run_dir

    @property
    def name(self) -> str:
        """The name of the run's directory, without its hash."""
        settings = self.settings
        parts = settings.dataset.name, settings.scenario["name"], method_name(settings.as_json())
        return re.sub(r"[^A-Za-z0-9_+.-]", "_", f"{'-'.join(parts)}-seed{settings.seed}")


def make_plan(settings: Settings) -> Plan:
    """Validate the settings, load the data, split it into tasks, and select the run's directory.

    A plan that continues a run of another release has that run's values for the defaults that have changed since.
    """
    extend_import_path(settings)
    build_trackers(settings)  # validates the loggers' options before any data is read
    with track_user_code(settings):
        plan = _build_plan(settings)
        if not settings.run_dir:
            return _select_run_dir(plan)
        record = read_stored_run(settings.run_dir)
        return _apply_stored_defaults(plan, record) if record else plan


def _select_run_dir(plan: Plan) -> Plan:
    """Return the plan in the directory of the stored run that it continues or repeats, else in a new directory."""
    settings = plan.settings
    inputs = plan.data_fingerprint, plan.weights, plan.auxiliary.fingerprints
    run_digest = digest(identity(settings.as_json()), *inputs, plan.parts.code)
    # The first is taken if, for example, a file that the run imported by a computed name has been edited since.
    candidates = (settings.output_root / f"{plan.name}-{digest(run_digest, index)[:10]}" for index in count())
    preferred = next(candidates)
    stored = dict(find_stored_runs(settings.output_root, plan.name))
    for run_dir in sorted(stored, key=lambda run_dir: (run_dir != preferred, -len(stored[run_dir].matrix))):
        if is_continuable(settings, run_dir, stored[run_dir]):
            with suppress(UserError):  # this release refuses the stored settings
                continued = _apply_stored_defaults(plan, stored[run_dir])
                if not compare_inputs(continued, stored[run_dir]):
                    return replace(continued, selected_run_dir=run_dir)
    while preferred in stored:
        preferred = next(candidates)
    return replace(plan, selected_run_dir=preferred)


def _apply_stored_defaults(plan: Plan, record: Record) -> Plan:
    comparison = compare_settings(plan.settings, record)
    if comparison.differences or not comparison.stored_defaults:
        return plan
    config = replace_values(plan.settings.as_json(), record.config, comparison.stored_defaults)
    continued = _build_plan(Settings.model_validate(config))
    return replace(continued, stored_defaults=comparison.stored_defaults)


def _build_plan(settings: Settings) -> Plan:
    parts = Parts.of(settings)
    limit = settings.scenario.get("limit")
    if limit is not None and (type(limit) is not int or limit < 1):
        raise UserError(f"scenario.limit={limit!r}: give a number of tasks, or null for all.")
    datasets = load_datasets(settings, parts.scenario.objectives)
    if any(dataset.objective == "auto" for dataset in settings.dataset.each):
        settings = _with_objectives_of(datasets, settings)
        parts = Parts.of(settings)
    datasets, stream = build_stream(parts.scenario, datasets, settings)
    stream = stream.first(limit)
    check_modalities(settings, parts.methods, list(stream.outline.shapes))
    check_classes(settings, parts.methods, stream.outline)
    fingerprint = digest([dataset.fingerprint for dataset in datasets])
    left_out = (
        sum(len(dataset.train) for dataset in datasets) - _distinct_rows(stream.train),
        sum(len(dataset.test) for dataset in datasets) - _distinct_rows(stream.test),
    )
    auxiliary = load_auxiliary(settings, parts.methods.values(), stream)
    stream = with_missing(stream, settings.missing, settings.seed)
    weights = weights_in(settings.backbone, stream.outline.shapes)
    return Plan(settings, parts, stream, fingerprint, weights, auxiliary, datasets, left_out)


def _distinct_rows(parts: list[Part]) -> int:
    by_table = groupby(parts, key=lambda part: id(part.table))
    return sum(len(np.unique(np.concatenate([part.rows for part in same]))) for _, same in by_table)


def _with_objectives_of(datasets: Sequence[Dataset], settings: Settings) -> Settings:
    dataset = datasets[0].settings
    if settings.dataset.parts:
        dataset = settings.dataset.model_copy(
            update={"parts": {data.settings.name: data.settings for data in datasets}}
        )
    return settings.model_copy(update={"dataset": dataset})
