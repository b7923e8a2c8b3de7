"""Comparison of a plan with a stored run, to decide whether the plan continues that run."""

import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from mmcl_bench.config.choices import GROUPS
from mmcl_bench.config.settings import Settings
from mmcl_bench.config.sources import digest_code, find_changed_files
from mmcl_bench.errors import UserError
from mmcl_bench.results.identity import flatten, identity, is_incidental
from mmcl_bench.results.migrations.changed_defaults import is_changed_default
from mmcl_bench.results.record import RECORD_NAME, Record, TaskRecord, load_record
from mmcl_bench.training.checkpoints import Checkpoints
from mmcl_bench.training.task_records import describe_tasks

if TYPE_CHECKING:
    from mmcl_bench.training.plan import Plan

# They change a result by rounding, so a user may take a run that differs only in these for the same run.
_HARDWARE_KEYS = re.compile(r"trainer\.(?!gradient_clip_val).*|train\.compile")


@dataclass
class SettingsComparison:
    stored_defaults: dict[str, Any] = field(default_factory=dict)  # stored values that replace the plan's defaults
    differences: dict[str, tuple[Any, Any]] = field(default_factory=dict)  # the stored value and the plan's

    def describe_differences(self) -> list[str]:
        keys = sorted(self.differences, key=lambda key: (not key.endswith("name"), key))
        return [
            "{} is {} there and {} here".format(key, *self.differences[key]) for key in keys if "_target_" not in key
        ] or [f"{key} differs" for key in keys]


def find_explicit_keys(settings: Settings) -> list[str]:
    """Return the identity's keys that an override or a YAML file of the user's sets, rather than a built-in default."""
    typed = [override.partition("=")[0].lstrip("+~") for override in settings.overrides]
    prefixes = tuple(
        f"{key.partition('@')[2]}._target_." if "@" in key else f"{key}." for key in typed if key not in GROUPS
    )
    patterns = ("*.yaml", "*/*.yaml")
    files = [path for directory in settings.plugin_dirs for pattern in patterns for path in directory.glob(pattern)]
    names = {name for path in files for name in re.findall(r"(\w+)\s*:", path.read_text("utf-8", "replace"))}
    keys = [*flatten(settings.as_json()), *(key for key in typed if "." in key and "@" not in key)]
    explicit = {key for key in keys if f"{key}.".startswith(prefixes) or key.rpartition(".")[2] in names}
    return sorted(key for key in explicit if not is_incidental(key))


def compare_settings(settings: Settings, record: Record) -> SettingsComparison:
    """Sort the keys in which `settings` and the stored run differ into changed defaults and real differences."""
    comparison, provenance = SettingsComparison(), record.provenance
    stored, current = identity(record.config), identity(settings.as_json())
    keys = [key for key in stored.keys() | current.keys() if stored.get(key) != current.get(key)]
    # Built-in defaults can have changed only together with the code.
    is_other_version = len(provenance.code) > 1 or not is_same_package(record)
    may_have_other_defaults = keys and is_other_version and record.config.get("experiment") == settings.experiment
    explicit_keys = find_explicit_keys(settings) if may_have_other_defaults else keys
    stored_keys = flatten(record.config).keys()
    for key in keys:
        old, new = stored.get(key), current.get(key)
        was_default = key not in provenance.explicit_keys or (
            provenance.initial_format == 1 and is_changed_default(record.config, key, old, new)
        )
        if key not in explicit_keys and was_default and not key.endswith(".name"):
            if key in stored_keys:  # otherwise it is new, and no migration had to pin the old behaviour
                comparison.stored_defaults[key] = old
        elif key == "trainer.precision" and new == "auto" and _is_auto_precision(settings, record):
            comparison.stored_defaults[key] = old
        elif not _is_same_hardware(settings, record, key, new):
            comparison.differences[key] = old, new
    return comparison


def _is_auto_precision(settings: Settings, record: Record) -> bool:
    """Return whether `trainer.precision=auto` stands for the precision that the stored run names."""
    is_default = record.provenance.initial_format == 1 or _get_device_type(record) == "cpu"
    return bool(settings.run_dir) or (is_default and record.config["trainer"]["precision"] in (32, "32-true"))


def _is_same_hardware(settings: Settings, record: Record, key: str, value: Any) -> bool:
    if record.status == "finished":
        return False
    if key == "trainer.accelerator":
        if value in ("auto", "gpu"):
            value = getattr(torch.accelerator.current_accelerator(check_available=True), "type", "cpu")
        return bool(settings.run_dir) or value == _get_device_type(record)
    return key == "trainer.precision" and value == record.provenance.precision


def _get_device_type(record: Record) -> str:
    name = record.provenance.device.partition(" ")[0]
    return name if name in ("cpu", "mps", "") else "cuda"


def replace_values(config: Mapping[str, Any], stored: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """Return `config` with the values that `stored` has at the dotted `keys`."""
    result = dict(config)
    for name, value in stored.items():
        if name in keys:
            result[name] = value
        elif nested := [key.removeprefix(f"{name}.") for key in keys if key.startswith(f"{name}.")]:
            result[name] = replace_values(config.get(name) or {}, value, nested)
    return result


def compare_inputs(plan: "Plan", record: Record) -> list[str]:
    """Describe how the plan's data and weights differ from the stored run's."""
    provenance = record.provenance
    if provenance.data != plan.data_fingerprint:
        return ["the data differs (its files, their decoding, or the rows on each side of its train/test split)"]
    if provenance.auxiliary != plan.auxiliary.fingerprints:
        return ["the auxiliary data or a probe differs"]
    if provenance.weights != plan.weights:
        return ["the pretrained weights differ"]
    if _get_task_contents(record.tasks) != _get_task_contents(describe_tasks(plan.stream)):
        return ["its tasks have other classes or rows"]
    return []


def _get_task_contents(tasks: Iterable[TaskRecord]) -> list[tuple[list[str], int, int]]:
    return [(task.classes, task.train_size, task.test_size) for task in tasks]


def is_same_package(record: Record) -> bool:
    """Return whether the stored run last ran under this package's current code."""
    return record.provenance.code[-1] == digest_code(record.provenance.user_files)


def compare_code(settings: Settings, record: Record) -> list[str]:
    """Describe how the current code differs from the code that the stored run last ran under."""
    changed = find_changed_files(settings, record.provenance)
    package = [] if is_same_package(record) else ["mmcl-bench's code has changed"]
    return package + [f"{name} has changed" for name in changed]


@cache
def _get_release() -> str:
    return version("mmcl-bench")


def is_continuable(settings: Settings, run_dir: Path, record: Record) -> bool:
    """Return whether `settings` and the current code continue the stored run, given the same data and weights.

    Another release may continue a run, because releases migrate what they store. Edited code may not.
    """
    if compare_settings(settings, record).differences:
        return False
    if find_changed_files(settings, record.provenance):
        return False
    is_upgraded = record.provenance.initial_format == 1 or record.provenance.packages["mmcl-bench"] != _get_release()
    return is_same_package(record) or (is_upgraded and _has_progress(run_dir, record))


def _has_progress(run_dir: Path, record: Record) -> bool:
    return record.status != "finished" and bool(Checkpoints(run_dir).paths())


def describe_superseded_run(plan: "Plan", run_dir: Path, record: Record) -> str | None:
    """Return how to resume the stored run, if it is unfinished and the user may expect the plan to continue it."""
    settings = plan.settings
    if not _has_progress(run_dir, record) or record.config.get("experiment") != settings.experiment:
        return None
    comparison, explicit_keys = compare_settings(settings, record), find_explicit_keys(settings)
    for key in comparison.differences:
        was_typed = key in record.provenance.explicit_keys and record.provenance.initial_format > 1
        if (key in explicit_keys or was_typed or key.endswith(".name")) and not _HARDWARE_KEYS.fullmatch(key):
            return None
    inputs = [] if comparison.stored_defaults and not is_same_package(record) else compare_inputs(plan, record)
    if inputs and record.config["dataset"]["path"] != settings.as_json()["dataset"]["path"]:
        return None
    if comparison.stored_defaults and is_continuable(settings, run_dir, record):
        inputs = ["this release reads its data or weights differently, or they have changed"]
    reasons = [*comparison.describe_differences(), *inputs, *compare_code(settings, record)]
    overrides = [f"{key}={'null' if old is None else old}" for key, (old, _) in comparison.differences.items()]
    arguments = shlex.join([f"run_dir={run_dir}", *overrides])
    condition = "restore its inputs and release, and " if inputs else ""
    return (
        f"Starting a new run, although {run_dir} is unfinished ({len(record.matrix)} of {len(record.tasks)} tasks): "
        f"{'; '.join(reasons[:5])}. To resume that run instead, {condition}add: {arguments}"
    )


def find_stored_runs(output_root: Path, prefix: str) -> Iterator[tuple[Path, Record]]:
    """Yield the readable runs whose directories are named `prefix`-HASH. The records are shared: do not modify them."""
    for run_dir in sorted(output_root.glob(f"{prefix}-{'[0-9a-f]' * 10}")):
        if record := read_stored_run(run_dir):
            yield run_dir, record


def read_stored_run(run_dir: Path) -> Record | None:
    """Return the record in `run_dir`, or None if it is missing or unreadable."""
    with suppress(OSError, UserError):
        stat = (run_dir / RECORD_NAME).stat()
        return _load_record_version(run_dir, stat.st_ino, stat.st_mtime_ns, stat.st_size)
    return None


@lru_cache(maxsize=1024)  # every job of a sweep searches the same directories
def _load_record_version(run_dir: Path, *_: int) -> Record:
    return load_record(run_dir)
