"""From Hydra overrides to checked settings."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError
from yaml import YAMLError

from mmcl_bench.config.choices import GROUPS, choices, suggest_name
from mmcl_bench.config.loader import CONFIG_NAME, RecipeLoader
from mmcl_bench.config.recipes import MEMORY_BUDGET
from mmcl_bench.config.settings import Settings
from mmcl_bench.config.streams import resolve_parts
from mmcl_bench.errors import UserError, describe_invalid
from mmcl_bench.results.identity import flatten

_PATH_KEY = re.compile(r"[._](path|dir|subdir|root|pretrained|revision)$")
_HIDDEN_KEY = re.compile(r"^hydra\.|_target_|^(?!logger)\w+\.name$")
_NUMBER = re.compile(r"[-+]?[\d_.]+([eE][-+]?\d+)?")


def compose(overrides: Sequence[str], config_dir: str | Path | None = None) -> Settings:
    """Return the settings that `mmcl-run` would use for `overrides`."""
    with explained(overrides, config_dir):
        return build_settings(compose_raw(overrides, config_dir))


def compose_raw(overrides: Sequence[str], config_dir: str | Path | None = None) -> DictConfig:
    """Return Hydra's composed config, unresolved and unchecked, with its `hydra` node."""
    return RecipeLoader(config_dir).load_configuration(CONFIG_NAME, [*map(as_typed, overrides)], RunMode.RUN)


def resolve_key(config: DictConfig, key: str) -> Any:
    """Return the value of `key` as plain containers, with `${hydra:KEY}` read from `config` itself."""
    singleton = HydraConfig.instance()
    outer, singleton.cfg = singleton.cfg, cast(Any, config)  # the caller may be a Hydra application
    try:
        value = OmegaConf.select(config, key, throw_on_missing=True)
        return (
            OmegaConf.to_container(value, resolve=True, throw_on_missing=True) if OmegaConf.is_config(value) else value
        )
    finally:
        singleton.cfg = outer


def quoted(text: str | Path) -> str:
    """Text as the value of an override."""
    return "'" + str(text).replace("'", "\\'") + "'"


def as_typed(override: str) -> str:
    """Quote plain text that Hydra's grammar has no room for, as in `dataset.path=~/Größen (2)`."""
    key, _, value = override.partition("=")
    if _PATH_KEY.search(key) and all(map(_NUMBER.fullmatch, paths := value.split(","))):
        return f"{key}={','.join(map(quoted, paths))}"  # Hydra would read 2024_01 as 202401, and 1.10 as 1.1
    is_odd = not value.isascii() or re.search(r"\s\(|[#&!;~]", value)
    return f"{key}={quoted(value)}" if is_odd and not re.search(r"""[,\[\]{}'"]|^\w+\(""", value) else override


def build_settings(config: DictConfig) -> Settings:
    """Resolve and validate a config that `RecipeLoader` composed, given with its `hydra` node."""
    hydra_config = config.hydra
    values = {str(key): resolve_key(config, str(key)) for key in config if key not in ("hydra", MEMORY_BUDGET)}
    values |= resolve_key(config, "hydra.runtime.directories") or {}
    values["overrides"] = OmegaConf.to_container(hydra_config.overrides.task, resolve=False)
    values["plugin_dirs"] = [
        Path(source.path) for source in hydra_config.runtime.config_sources if source.schema == "file"
    ]
    for group in GROUPS:
        choices(group, values["plugin_dirs"])

    if values["dataset"]["image_size"] == "auto":
        pretrained = any(key.endswith("pretrained") and value for key, value in flatten(values["backbone"]).items())
        values["dataset"]["image_size"] = 224 if pretrained else 32
    if values["dataset"]["parts"] is not None or values["dataset"]["name"] == "stream":
        resolve_parts(values["dataset"], lambda name: _dataset_config(name, values["plugin_dirs"]))
    if values["optimizer"].get("lr") == "auto":
        values["optimizer"]["lr"] = _rate_for_pretrained(values["backbone"])
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise UserError(describe_invalid(error)) from error


def _dataset_config(name: str, plugin_dirs: Sequence[Path]) -> dict[str, Any]:
    folder = next((folder for folder in plugin_dirs if (folder / "dataset" / f"{name}.yaml").is_file()), None)
    return resolve_key(compose_raw([f"dataset={name}"], folder), "dataset")


def _rate_for_pretrained(backbone: dict[str, Any]) -> float:
    """A rate that suits a new head or LoRA would wreck the pretrained weights themselves."""
    return 1e-3 if backbone.get("frozen") else 5e-4 if backbone.get("lora_rank") else 1e-5


def list_keys(config: DictConfig) -> list[str]:
    """Return the dotted keys of `config` that a user can override."""
    return [key for key in flatten(cast(dict[str, Any], OmegaConf.to_container(config))) if not _HIDDEN_KEY.search(key)]


def override_key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def is_group_override(override: str) -> bool:
    """Return whether `override` chooses a config file, as `method=er` and `encoder@backbone.image=vit` do."""
    return override_key(override).partition("@")[0] in (*GROUPS, "encoder")


@contextmanager
def explained(
    overrides: Sequence[str], config_dir: str | Path | None, other_keys: Iterable[str] = ()
) -> Iterator[None]:
    """Turn Hydra's errors into short ones that suggest what was meant, among the config's keys and `other_keys`."""
    try:
        yield
    except MissingConfigException as error:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        options = [option for option in error.options or [] if not option.startswith("_")]
        if not options:
            raise UserError(f"There is no config file {error.missing_cfg_file}.yaml. See --help.") from error
        raise UserError(
            f"Unknown {group} {name!r}.{suggest_name(name, options)} Choices: {', '.join(options)}."
        ) from error
    except OverrideParseException as error:
        raise UserError(
            f"Cannot read {error.override!r}. Write key=value, and quote odd characters: \"key='a (b), c'\"."
        ) from error
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        if unknown := re.match(r"Could not override '([^']+)'", str(error)):
            raise UserError(_describe_unknown_key(unknown[1], overrides, config_dir, other_keys)) from error
        if "Ambiguous value" in str(error):
            raise UserError(
                "An override has multiple values. Add -m to sweep over them, or write a list as [a,b]."
            ) from error
        cause = f": {str(error.__cause__).splitlines()[0]}" if str(error).startswith("Error merging") else ""
        raise UserError(" ".join(str(error).split("\n\n")[0].split()) + cause) from error


def _describe_unknown_key(
    key: str, overrides: Sequence[str], config_dir: str | Path | None, other_keys: Iterable[str]
) -> str:
    if key == "method@addon":
        return "Add a second method with a plus sign: +method@addon=NAME."
    groups = [item if "=[" in item else item.split(",")[0] for item in overrides if is_group_override(item)]
    config = compose_raw(groups, config_dir)
    known = [*GROUPS, *list_keys(config), *other_keys]
    section = key.rpartition(".")[0]
    siblings = [name for name in known if name.rpartition(".")[0] == section]
    more = {
        "trainer": " Lightning's other arguments take a plus sign, as in +trainer.profiler=simple.",
        "dataset.columns": f" A new modality of features takes a plus sign: +{key}=COLUMN.",
    }.get(section, "")
    listing = f" There are: {', '.join(dict.fromkeys(siblings))}." if siblings else " See --help."
    if not siblings and (choice := config.hydra.runtime.choices.get(section)):
        listing = f" {section}={choice} has no options."
    if not section:
        listing += f" A key of your own goes under extra, as in extra.{key}=VALUE."
    return f"Unknown key {key!r}.{suggest_name(key, known) or listing}{more}"
