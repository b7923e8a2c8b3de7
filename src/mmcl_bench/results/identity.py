"""Which parts of a configuration decide a run's result."""

import re
from collections.abc import Mapping
from typing import Any

# Logging, paths, labels and how the work is batched or distributed. A key here hides everything below it.
_INCIDENTAL = (
    "run_dir", "output_root", "data_root", "cache_dir", "plugin_dirs", "logger", "log_every", "checkpoint", "threads",
    "experiment", "dry_run", "extra", "overrides", "dataset.path", "dataset.sources", "train.workers",
    "train.cuda_graph", "eval.batch_size", "trainer.profiler", "trainer.detect_anomaly",
    # The data fingerprint covers the outcome of these.
    "dataset.image_root", "dataset.encoding", "dataset.decimal", "dataset.sheet", "dataset.join_tables",
    "dataset.negative_labels", "dataset.levels", "dataset.revision", "dataset.columns.group", "dataset.group_pattern",
    "backbone.truncate_text",  # it only turns a refusal into a run
)  # fmt: skip
_INCIDENTAL_PREFIXES = tuple(f"{key}." for key in _INCIDENTAL)
# `Provenance.weights` identifies these by content.
_WEIGHTS_LOCATION = re.compile(r"backbone\.((image|audio|text)\.)?(pretrained|revision)")


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Dotted keys, as they are typed on the command line."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def identity(config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that decide the result, flattened. A null setting is the same as an absent one."""
    return {key: value for key, value in flatten(config).items() if value is not None and not is_incidental(key)}


def is_incidental(key: str) -> bool:
    """Return whether the dotted config `key` is outside a run's identity."""
    generic_key = re.sub(r"^dataset\.parts\.[^.]+", "dataset", f"{key}.")
    return generic_key.startswith(_INCIDENTAL_PREFIXES) or bool(_WEIGHTS_LOCATION.fullmatch(key))


def method_name(config: Mapping[str, Any]) -> str:
    """`er`, or `er+ewc` with an add-on."""
    return "+".join(config[slot]["name"] for slot in ("method", "addon") if config.get(slot))
