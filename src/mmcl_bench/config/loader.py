"""Hydra's config loader, extended with recipes, the memory budget, several loggers and Hydra's output directories.

The command line, sweeps and `api.run` all compose through it, so `--cfg`, shell completion and third-party sweepers
see the same values as a run. It overrides two private methods of Hydra 1.3; tests/core/test_recipes.py fails if
Hydra stops calling them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import IConfigRepository
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.default_element import ResultDefault
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, OverrideType
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.plugins.config_source import ConfigResult
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from mmcl_bench.config.choices import GROUPS, choices, installed_plugin_dirs
from mmcl_bench.config.derived import apply_derived_values, has_key, is_component_option
from mmcl_bench.config.layers import COMMAND_LINE, Layer, find_last_index, flatten_values
from mmcl_bench.config.recipes import DEFAULT_RECIPES, Recipes, check_name
from mmcl_bench.errors import UserError

CONFIG_MODULE = "mmcl_bench.conf"
CONFIG_NAME = "config"
_PER_SCENARIO = "per_scenario"


class InstalledPlugins(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        for directory in installed_plugin_dirs():
            search_path.append("mmcl-bench plug-in", f"file://{directory}")


Plugins.instance().register(InstalledPlugins)


class _OptimizerChangedError(Exception):
    """A recipe chose the optimizer `name`. That changes the defaults list, so composition starts again."""

    def __init__(self, name: str) -> None:
        self.name = name


class RecipeLoader(ConfigLoaderImpl):
    """After `load_configuration`, `layers` holds what each source set, lowest precedence first."""

    def __init__(self, config_dir: str | Path | None) -> None:
        if config_dir is not None and not Path(config_dir).is_dir():
            raise UserError(f"The config directory {config_dir} does not exist.")
        version.setbase("1.3")
        setup_globals()
        search_path = create_config_search_path(f"pkg://{CONFIG_MODULE}")
        if config_dir is not None:
            url = f"file://{Path(config_dir).absolute()}"
            search_path.prepend("command-line", url, SearchPathQuery(provider="schema"))
        super().__init__(search_path)
        self.layers: list[Layer] = []

    def load_configuration(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        from_shell: bool = True,
        validate_sweep_overrides: bool = True,
    ) -> DictConfig:
        self._overrides = OverridesParser.create().parse_overrides(overrides)
        self._run_mode = run_mode
        options = (run_mode, from_shell, validate_sweep_overrides)
        try:
            config = super().load_configuration(config_name, overrides, *options)
        except _OptimizerChangedError as change:
            config = self.load_configuration(config_name, [f"optimizer={change.name}", *overrides], *options)
            del config.hydra.overrides.task[0]
            return config
        if config_name is None:  # Hydra's own config alone, for --hydra-help
            return config
        self.layers.append(Layer(COMMAND_LINE, _collect_typed_values(self._overrides)))
        with open_dict(config):
            apply_derived_values(config, self.layers, is_job=run_mode is RunMode.RUN)
        return config

    def get_group_options(
        self,
        group_name: str,
        results_filter: ObjectType | None = ObjectType.CONFIG,
        config_name: str | None = None,
        overrides: list[str] | None = None,
    ) -> list[str]:
        """Leave out recipes and shared files, which cannot be chosen."""
        options = super().get_group_options(group_name, results_filter, config_name, overrides)
        return [option for option in options if option != "recipes" and not option.startswith("_")]

    def _load_single_config(self, default: ResultDefault, repo: IConfigRepository) -> ConfigResult:
        result = super()._load_single_config(default, repo)
        if not str(default.config_path).startswith("hydra/"):
            values = cast(dict[str, Any], OmegaConf.to_container(result.config))
            self.layers.append(Layer(f"{default.config_path}.yaml", flatten_values(values)))
        return result

    def _compose_config_from_defaults_list(self, defaults: list[ResultDefault], repo: IConfigRepository) -> DictConfig:
        """Merge the config files, then the recipes. Hydra applies the command line to the result."""
        self.layers = []
        loggers = _get_chosen_names(defaults, "logger")
        if len(loggers) > 1:
            defaults = [_separate_logger(default, defaults) for default in defaults]
        config = super()._compose_config_from_defaults_list(defaults, repo)
        config.pop(_PER_SCENARIO, None)

        chosen = {group: names[0] for group in GROUPS if (names := _get_chosen_names(defaults, group))}
        plugin_dirs = [Path(source.path) for source in repo.get_sources() if source.scheme() == "file"]
        files = self.layers
        self.layers = _insert_recipes(files, chosen, plugin_dirs)
        for index, layer in enumerate(self.layers):
            if not any(layer is file for file in files):
                self.layers[index] = self._apply_layer(config, layer, self.layers[index + 1 :], chosen)

        for override in self._overrides:
            key = override.key_or_group
            is_open = (
                key.startswith("extra.")
                or (key.startswith("logger.") and len(loggers) > 1 and key.split(".")[1] not in loggers)
                # A sweep's own config has the default choices; each job checks the option against its own.
                or (self._run_mode is RunMode.MULTIRUN and is_component_option(key))
            )
            if is_open and override.type is OverrideType.CHANGE and not has_key(config, key):
                OmegaConf.update(config, key, None, force_add=True)
        return config

    def _apply_layer(
        self, config: DictConfig, layer: Layer, later_layers: Sequence[Layer], chosen: Mapping[str, str]
    ) -> Layer:
        """Write the values of `layer` that no later layer sets into `config`. Return the layer with only those."""
        values = dict(layer.values)
        optimizer = values.pop("optimizer", chosen["optimizer"])
        if optimizer != chosen["optimizer"]:
            is_typed = any(override.key_or_group == "optimizer" for override in self._overrides)
            is_replaced = any(
                "optimizer" in later.values if later.is_recipe else later.sets("optimizer") for later in later_layers
            )
            if not is_typed and not is_replaced:
                raise _OptimizerChangedError(optimizer)
            values = {key: value for key, value in values.items() if not key.startswith("optimizer.")}
        if layer.is_recipe:
            for key in values:
                _check_recipe_key(config, key, layer.source)
        values = {key: value for key, value in values.items() if find_last_index(later_layers, key) < 0}
        for key, value in values.items():
            OmegaConf.update(config, key, value, force_add=True)
        return replace(layer, values=values)


def _collect_typed_values(overrides: Sequence[Override]) -> dict[str, Any]:
    """Return the values that `overrides` set, by dotted key. Group choices are left out."""
    values = {override.key_or_group: override.value() for override in overrides}
    return flatten_values({key: value for key, value in values.items() if key not in GROUPS or isinstance(value, dict)})


def _get_chosen_names(defaults: Sequence[ResultDefault], group: str) -> list[str]:
    """Return the files chosen in `group`, without those that they extend and without the add-on."""
    return [
        str(default.config_path).removeprefix(f"{group}/")
        for default in defaults
        if str(default.config_path).startswith(f"{group}/")
        and not str(default.parent).startswith(f"{group}/")
        and default.package in (group, "")
    ]


def _separate_logger(default: ResultDefault, defaults: list[ResultDefault]) -> ResultDefault:
    """Move a logger's file to the package `logger.NAME`; Hydra would merge all loggers into one node."""
    if default.package != "logger":
        return default
    root = default
    while str(root.parent).startswith("logger/"):
        root = next(other for other in defaults if other.config_path == root.parent)
    return replace(default, package=f"logger.{Path(str(root.config_path)).name}")


def _insert_recipes(files: Sequence[Layer], chosen: Mapping[str, str], plugin_dirs: Sequence[Path]) -> list[Layer]:
    """Put the default recipes before the experiments, and each experiment's own layers after its file."""
    recipes = Recipes(plugin_dirs)
    first = next((index for index, file in enumerate(files) if file.source.startswith("experiment/")), len(files))
    layers = [*files[:first], *recipes.load_layers(DEFAULT_RECIPES, chosen)]
    for file in files[first:]:
        layers.append(file)
        if file.source.startswith("experiment/"):
            layers.append(_select_scenario_values(file, chosen["scenario"], plugin_dirs))
            layers += recipes.load_layers(Path(file.source).stem, chosen)
    return layers


def _select_scenario_values(experiment: Layer, scenario: str, plugin_dirs: Sequence[Path]) -> Layer:
    """Return the part of an experiment's protocol that is under `per_scenario.SCENARIO`."""
    values = {}
    for key, value in experiment.values.items():
        if key.startswith(f"{_PER_SCENARIO}."):
            name, _, target = key.removeprefix(f"{_PER_SCENARIO}.").partition(".")
            check_name(name, choices("scenario", plugin_dirs), "scenario", experiment.source)
            if name == scenario and target:
                values[target] = value
    return Layer(f"{experiment.source}: {scenario}", values)


def _check_recipe_key(config: DictConfig, key: str, source: str) -> None:
    section, option, *_ = [*key.split("."), ""]
    # The user may pair the recipe with any backbone or optimizer; `factory` checks their options.
    if section in ("backbone", "optimizer", "trainer", "extra") and option:
        return
    node = config.get(section)
    if isinstance(node, DictConfig):
        check_name(f"{section}.{option}", [f"{section}.{name!s}" for name in node if name != "_target_"], "key", source)
    else:
        check_name(key, [str(name) for name in config], "key", source)
