"""From overrides with commas, ranges and globs to one job for each combination."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override
from omegaconf import DictConfig, OmegaConf

from mmcl_bench.config.choices import choices, installed_plugin_dirs
from mmcl_bench.config.compose import build_settings, compose_raw, explained, is_group_override, list_keys
from mmcl_bench.config.derived import has_key, is_component_option
from mmcl_bench.errors import UserError
from mmcl_bench.hashing import digest
from mmcl_bench.sweeps.job import Job


@dataclass(frozen=True)
class Grid:
    fixed: list[str]
    swept: dict[str, Override]  # by key as typed, with any plus sign
    config_dir: Path | None
    _job_numbers: dict[tuple[str, ...], int] = field(default_factory=dict, init=False)
    _timestamps: dict[Any, str] = field(default_factory=dict, init=False)  # `${now:...}`, shared by all jobs

    @staticmethod
    def of(overrides: Sequence[str], config_dir: Path | None) -> "Grid":
        with explained([], config_dir):
            parsed = OverridesParser.create().parse_overrides(list(overrides))
        last = {override.get_key_element(): override for override in parsed}
        swept = {key: override for key, override in last.items() if override.is_sweep_override()}
        return Grid([str(override.input_line) for key, override in last.items() if key not in swept], swept, config_dir)

    def values(self, key: str) -> list[str]:
        override = self.swept[key]
        if override.is_interval_sweep():
            raise UserError(f"{override.input_line} has no list of values. Use commas, or mmcl-tune tune.trials=20.")
        if isinstance(pattern := override.value(), Glob):
            folders = [*installed_plugin_dirs(), *filter(None, [self.config_dir])]
            values = pattern.filter(list(choices(override.key_or_group, folders)))
        else:
            values = list(override.sweep_string_iterator())
        if not values:
            raise UserError(f"{override.input_line} gives no values. List them with commas.")
        return values

    def points(self) -> Iterator[tuple[str, ...]]:
        """Return each combination once: a choice that lacks a swept option is not repeated for its values."""
        return iter(dict.fromkeys(tuple(self._drop_absent(point, point)) for point in self._combine(self.swept)))

    def jobs(self) -> list[Job]:
        return [self.job(point) for point in self.points()]

    def get_overrides(self, point: Sequence[str]) -> list[str]:
        """Return the fixed overrides and `point`, without the options that the choices in `point` lack."""
        return self._drop_absent([*self.fixed, *point], point)

    def compose_config(self, point: Sequence[str], extra_overrides: Iterable[str] = ()) -> DictConfig:
        """Return the unresolved config of `point`. Jobs are numbered in the order of their first composition."""
        overrides = [*self.get_overrides(point), *extra_overrides]
        number = self._job_numbers.setdefault(tuple(overrides), len(self._job_numbers))
        job_keys = ["hydra.mode=MULTIRUN", f"hydra.job.num={number}", f"hydra.job.id={number}"]
        other_keys = (key for config in self._choice_configs.values() for key in list_keys(config))
        with explained(overrides, self.config_dir, other_keys):
            config = compose_raw([*overrides, *job_keys], self.config_dir)
        OmegaConf.get_cache(config)["now"] = self._timestamps
        return config

    def describe_absent_options(self) -> list[str]:
        """Return one line for each option that some of the swept choices lack."""
        lines = []
        for key, combinations in self._absent_options.items():
            # Of several swept groups, name only the one that the option belongs to.
            section = key.partition(".")[0]
            own = [item for chosen in combinations for item in chosen if item.partition("=")[0].endswith(section)]
            names = dict.fromkeys(own or map(" ".join, combinations))
            lines.append(f"{key} is not an option of {', '.join(names)}: run without it.")
        return lines

    def job(self, point: Sequence[str], unlabelled: Iterable[str] = ()) -> Job:
        config = self.compose_config(point, unlabelled)
        with explained([], self.config_dir):
            settings = build_settings(config)
        for logger in settings.loggers.values():
            if logger.get("group", "") is None:
                logger["group"] = self._name
        return Job(" ".join(self._drop_absent(point, point)) or "run", settings)

    def _combine(self, keys: Iterable[str]) -> Iterator[tuple[str, ...]]:
        return product(*([f"{key}={value}" for value in self.values(key)] for key in keys))

    def _drop_absent(self, overrides: Sequence[str], point: Sequence[str]) -> list[str]:
        chosen = tuple(filter(is_group_override, point))
        return [item for item in overrides if chosen not in self._absent_options.get(item.partition("=")[0], ())]

    @cached_property
    def _option_keys(self) -> list[str]:
        keys = [*(override.partition("=")[0] for override in self.fixed), *self.swept]
        return list(filter(is_component_option, keys))

    @cached_property
    def _choice_configs(self) -> dict[tuple[str, ...], DictConfig]:
        """The config of each combination of the swept groups' choices. Empty if no option could be affected."""
        swept_groups = list(filter(is_group_override, self.swept))
        if not swept_groups or not self._option_keys:
            return {}
        fixed_groups = list(filter(is_group_override, self.fixed))
        with explained([], self.config_dir):
            return {
                chosen: compose_raw([*fixed_groups, *chosen], self.config_dir) for chosen in self._combine(swept_groups)
            }

    @cached_property
    def _absent_options(self) -> dict[str, list[tuple[str, ...]]]:
        """By option, the choices that lack it. An option that all of them lack is left for composition to refuse."""
        configs = self._choice_configs
        absent = {
            key: [chosen for chosen, config in configs.items() if not has_key(config, key)] for key in self._option_keys
        }
        return {key: lacking for key, lacking in absent.items() if 0 < len(lacking) < len(configs)}

    @property
    def _name(self) -> str:
        """The same whenever the command is repeated, under any launcher."""
        lines = [*self.fixed, *(str(override.input_line) for override in self.swept.values())]
        return f"sweep-{digest(sorted(line for line in lines if not line.lstrip('+~').startswith('hydra')))[:8]}"
