"""`--help`: every choice, and every key with its value under the overrides given and the file that set it."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from hydra.types import RunMode

from mmcl_bench.config.choices import GROUPS, choices, description
from mmcl_bench.config.compose import build_settings, explained
from mmcl_bench.config.layers import Layer, find_last_index
from mmcl_bench.config.loader import CONFIG_NAME, RecipeLoader
from mmcl_bench.config.recipes import MEMORY_BUDGET

_LAUNCHERS = {
    "basic": "One job of a sweep after another",
    "joblib": "Several at once, sharing the cores and GPUs; hydra.launcher.n_jobs=N sets how many",
    "slurm": "A SLURM job for each run, requeued at its time limit and on pre-emption",
}


def help_text(usage: str, overrides: Sequence[str], config_dir: Path | None) -> str:
    loader = RecipeLoader(config_dir)
    with explained(overrides, config_dir):
        config = loader.load_configuration(CONFIG_NAME, list(overrides), RunMode.RUN)
        settings = build_settings(config)
    lines = [usage.strip()]
    for group in GROUPS:
        found = choices(group, settings.plugin_dirs)
        lines += ["", f"{group}=", *(f"  {name:<20} {description(path)}" for name, path in found.items())]
    lines += ["", "hydra/launcher=", *(f"  {name:<20} {text}" for name, text in _LAUNCHERS.items())]
    lines += ["", "Keys, their values with these overrides, and where each was set (see docs/configuration.md):", ""]
    values = {MEMORY_BUDGET: config[MEMORY_BUDGET]} | settings.as_json()
    del values["overrides"]
    return "\n".join([*lines, *_format_keys(values, loader.layers)])


def _format_keys(values: Mapping[str, Any], layers: Sequence[Layer], prefix: str = "") -> Iterator[str]:
    """Yield `values` as lines of YAML, each with the source of the last layer that sets it as a comment."""
    indent = "  " * (prefix.count(".") + 1)
    for name, value in values.items():
        if isinstance(value, Mapping) and value:
            yield f"{indent}{name}:"
            yield from _format_keys(value, layers, f"{prefix}{name}.")
        elif name != "_target_":
            text = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=10_000).strip()[1:-1]
            line, index = f"{indent}{name}: {text}", find_last_index(layers, f"{prefix}{name}")
            yield f"{line:<48}  # {layers[index].source}" if index >= 0 else line
