"""The small, demanding run that the audit examines."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmcl_bench.config.choices import choices
from mmcl_bench.config.compose import compose, override_key
from mmcl_bench.config.settings import Settings
from mmcl_bench.data.table import Column
from mmcl_bench.errors import UserError
from mmcl_bench.scenarios.stream import Part
from mmcl_bench.training.compatibility import IncompatibleError
from mmcl_bench.training.plan import Parts, Plan, make_plan

_TRAIN_ROWS, _TEST_ROWS, _MEMORY, _STAGE_STEPS = 40, 12, 20, 4
_SMALL = ["dataset.max_per_class=25", "scenario.limit=3", "train.batch_size=16"]
# BatchNorm, dropout, augmentation and weight decay are what bring faults to light.
_FROM_SCRATCH = ("mlp", "cnn", "resnet18", "resnet32")
_BACKBONE = ["backbone=cnn", "backbone.image.channels=[8,8]", "backbone.image.width=32", "backbone.image.dropout=0.1"]
_EXACT = ["trainer.accelerator=cpu", "trainer.deterministic=true", "trainer.precision=32-true"]
_AUGMENT = "train.augment=[crop,jitter,time_mask]"
_ALWAYS = ["logger=none", "run_dir=null", "trainer.devices=1", "trainer.num_nodes=1", "threads=1"]


def audit_settings(overrides: Sequence[str], config_dir: Path | None) -> Settings:
    """The user's settings, shrunk and sharpened wherever the user typed nothing."""
    asked, typed = compose(overrides, config_dir), {override_key(override) for override in overrides}
    defaults = [*_SMALL, *_EXACT]
    if not typed & {"train.epochs", "train.steps"}:
        defaults.append("train.epochs=2")
    if asked.backbone["name"] in _FROM_SCRATCH and not any(
        key == "backbone" or key.startswith(("backbone.image.", "encoder@")) for key in typed
    ):
        defaults += _BACKBONE
    if asked.backbone["name"] in _FROM_SCRATCH:  # a pretrained one is audited with its feature cache
        defaults.append(_AUGMENT)
    if not asked.experiment and not any(key.startswith("optimizer") for key in typed):
        defaults.append("optimizer=adamw")
    defaults += [
        f"{slot}.memory_size={min(node['memory_size'], _MEMORY)}"
        for slot, node in asked.methods.items()
        if isinstance(node.get("memory_size"), int) and "memory_budget" not in typed
    ]
    defaults += short_stages(asked)
    always = {override_key(override) for override in _ALWAYS}
    chosen = [
        item for item in overrides if override_key(item) not in always and not override_key(item).startswith("logger.")
    ]
    chosen += [default for default in defaults if override_key(default) not in typed]
    return _in_suitable_scenario(
        [*chosen, *_ALWAYS], config_dir, [] if "scenario" in typed else list(choices("scenario"))
    )


def short_stages(settings: Settings) -> list[str]:
    """Overrides that cut each of the methods' options named `*_steps` to a few."""
    return [
        f"{slot}.{key}={min(value, _STAGE_STEPS)}"
        for slot, node in settings.methods.items()
        for key, value in node.items()
        if key.endswith("_steps") and isinstance(value, int)
    ]


def _in_suitable_scenario(overrides: list[str], config_dir: Path | None, others: list[str]) -> Settings:
    refusals = []
    for scenario in [[], *([f"scenario={name}"] for name in sorted(others, key=lambda name: name != "til"))]:
        try:
            settings = compose([*overrides, *scenario], config_dir)
            Parts.of(settings)
        except UserError as refusal:
            if not (scenario or isinstance(refusal, IncompatibleError)):
                raise
            refusals.append(refusal)
        else:
            return settings
    raise refusals[0]


def small_plan(settings: Settings) -> Plan:
    plan = make_plan(settings)
    if len(plan.stream.outline.tasks) < 2:
        raise UserError("The audit needs at least two tasks. Raise scenario.tasks.")
    stream = replace(plan.stream, train=_cut(plan.stream.train, _TRAIN_ROWS), test=_cut(plan.stream.test, _TEST_ROWS))
    return replace(plan, stream=stream)


def _cut(parts: list[Part], size: int) -> list[Part]:
    """A few rows for each task, in a table of its own with only their items: little to encode, and changed alone."""
    cut = []
    for task, part in enumerate(parts):
        table = part.table.select(np.random.default_rng(task).permutation(part.rows)[:size])
        columns = {name: _compact(column) for name, column in table.columns.items()}
        cut.append(Part(replace(table, columns=columns), np.arange(len(table))))
    return cut


def _compact(column: Column) -> Column:
    items, index = np.unique(column.index.clip(min=0), return_inverse=True)
    return replace(Column.of(column.values[items]), index=np.where(column.index < 0, -1, index))


def scrambled(part: Part) -> Part:
    """Other inputs and other targets in every row."""
    shifted = [part.table.select(np.roll(part.rows, shift)) for shift in (1, 2, 3)]
    columns = {name: shifted[1 + k % 2].columns[name] for k, name in enumerate(part.table.columns)}
    return replace(part, table=replace(shifted[0], columns=columns))
