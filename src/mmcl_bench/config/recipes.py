"""Recipe files: the settings that a method or a backbone chooses, in every run or under one experiment."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from mmcl_bench.config.choices import BUILT_IN, choices, suggest_name
from mmcl_bench.config.layers import Layer, flatten_values
from mmcl_bench.errors import UserError
from mmcl_bench.results.protocol import is_protocol_key

DEFAULT_RECIPES = "default"
MEMORY_BUDGET = "memory_budget"
_SECTIONS = {"backbones": "backbone", "methods": "method"}  # in order of precedence, lowest first


class Recipes:
    """The files `recipes/NAME.yaml` of the package and of the plug-in directories, which take precedence."""

    def __init__(self, plugin_dirs: Sequence[Path]) -> None:
        self._names = {group: choices(group, plugin_dirs) for group in ("backbone", "method", "scenario")}
        directories = (BUILT_IN, *plugin_dirs)
        self._paths = [path for directory in directories for path in sorted(directory.glob("recipes/[!.]*.yaml"))]
        experiments = {path.stem for directory in directories for path in directory.glob("experiment/*.yaml")}
        for path in self._paths:
            check_name(path.stem, {DEFAULT_RECIPES, *experiments}, "experiment", _describe_path(path))

    def load_layers(self, name: str, chosen: Mapping[str, str]) -> list[Layer]:
        """Return the entries of the files called `name` that apply to a run, lowest precedence first.

        Every entry is validated, whether it applies or not.

        Args:
            name: An experiment's name, or `default`.
            chosen: The run's choice in each config group.
        """
        return [
            layer
            for path in self._paths
            if path.stem == name
            for conditions, layer in self._read_entries(path)
            if all(chosen.get(group) in names for group, names in conditions.items())
        ]

    def _read_entries(self, path: Path) -> Iterator[tuple[dict[str, list[str]], Layer]]:
        """Yield each entry with the choices, by config group, that it applies to."""
        file = _describe_path(path)
        sections = _require_mapping(OmegaConf.to_container(OmegaConf.load(path)), file)
        for section in sections:
            check_name(section, _SECTIONS, "section", file)
        for section, group in _SECTIONS.items():
            for key, entry in _require_mapping(sections.get(section), f"{file}: {section}").items():
                source = f"{file}: {key}"
                conditions = {group: self._split_names(key, group, file)}
                values = _require_mapping(entry, source)
                by_scenario = _require_mapping(values.pop("scenarios", None), f"{source}: scenarios")
                yield conditions, _build_layer(source, values)
                for scenarios, scenario_values in by_scenario.items():
                    names = self._split_names(scenarios, "scenario", source)
                    yield conditions | {"scenario": names}, _build_layer(f"{source} in {scenarios}", scenario_values)

    def _split_names(self, key: str, group: str, source: str) -> list[str]:
        names = [name.strip() for name in key.split(",")]
        for name in names:
            check_name(name, self._names[group], group, source)
        return names


def check_name(name: str, known: Collection[str], kind: str, source: str) -> None:
    """Raise UserError unless `name`, a `kind` that `source` mentions, is in `known`."""
    if name not in known:
        hint = suggest_name(name, known) or f" Choices: {', '.join(sorted(known))}."
        raise UserError(f"{source}: unknown {kind} {name!r}.{hint}")


def _build_layer(source: str, entry: Any) -> Layer:
    values = flatten_values(_require_mapping(entry, source))
    for key in values:
        if key == MEMORY_BUDGET or is_protocol_key(key):
            raise UserError(
                f"{source}: a recipe cannot set {key}, which is part of the protocol that all methods share. "
                "Set it in an experiment file or on the command line."
            )
    return Layer(source, values, is_recipe=True)


def _require_mapping(value: Any, source: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise UserError(f"{source}: expected lines of the form `key: value`, got {value!r}.")
    return {str(key): item for key, item in (value or {}).items()}


def _describe_path(path: Path) -> str:
    return str(path.relative_to(BUILT_IN) if path.is_relative_to(BUILT_IN) else path)
