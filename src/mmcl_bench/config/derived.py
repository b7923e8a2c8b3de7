"""Config values that follow from the group choices, or from which layer set another value."""

from collections.abc import Sequence

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from mmcl_bench.config.choices import suggest_name
from mmcl_bench.config.layers import Layer, find_last_index
from mmcl_bench.config.recipes import MEMORY_BUDGET
from mmcl_bench.errors import UserError

# Config node: config group. `logger` is absent, since `logger.name` is the user's name for the run.
_NAMED_NODES = {name: name for name in ("method", "scenario", "dataset", "backbone", "optimizer")} | {
    "addon": "method@addon"
}


def is_component_option(key: str) -> bool:
    """Return whether the existence of `key` depends on a group choice."""
    section, _, option = key.partition(".")
    return bool(option) and section in (*_NAMED_NODES, "logger")


def has_key(config: DictConfig, key: str) -> bool:
    """Return whether the dotted `key` exists in `config`. Its value is not resolved."""
    section, _, name = key.rpartition(".")
    node = OmegaConf.select(config, section, throw_on_resolution_failure=False)
    return isinstance(node, DictConfig) and name in node.keys()  # noqa: SIM118 (`in node` resolves the value)


def apply_derived_values(config: DictConfig, layers: list[Layer], is_job: bool) -> None:
    """Complete a composed config in place.

    Args:
        config: The config with its `hydra` node, open to new keys.
        layers: What each source set, lowest precedence first, ending with the command line. Layers are appended.
        is_job: False for a sweep's own config, in which the swept keys have no value yet.
    """
    chosen = config.hydra.runtime.choices
    for key, group in _NAMED_NODES.items():
        if isinstance(config.get(key), DictConfig):
            config[key].name = chosen.get(group) or key
    config.experiment = chosen.get("experiment")
    if not is_job:
        return
    _set_output_directories(config, layers)
    derived = [_choose_task_length(config, layers), _share_memory_budget(config, layers)]
    for layer in derived:
        for key, value in layer.values.items():
            OmegaConf.update(config, key, value)
    layers += [*derived, *_route_logger_options(config.logger, layers)]


def _choose_task_length(config: DictConfig, layers: Sequence[Layer]) -> Layer:
    """Keep one of `train.epochs` and `train.steps`, and `train.min_steps` only beside the length it came with."""
    typed = layers[-1]
    values: dict[str, None] = {}
    if typed.sets("train.epochs") and not typed.sets("train.steps"):
        values["train.steps"] = None
    elif not typed.sets("train.epochs") and dict(config.train.items_ex(resolve=False))["steps"] is not None:
        values["train.epochs"] = None
    if find_last_index(layers, "train.epochs", "train.steps") > find_last_index(layers, "train.min_steps"):
        values["train.min_steps"] = None
    return Layer("follows from train.epochs or train.steps", values)


def _share_memory_budget(config: DictConfig, layers: Sequence[Layer]) -> Layer:
    """Give `memory_budget` to the method or add-on that has a memory. If both have one, each gets half."""
    budget, values = config[MEMORY_BUDGET], {}
    if budget is not None:
        if type(budget) is not int or budget < 1:
            raise UserError(f"{MEMORY_BUDGET}={budget!r}: expected a positive number of samples, or null.")
        keys = [key for key in ("method.memory_size", "addon.memory_size") if has_key(config, key)]
        for index, key in enumerate(keys):
            last = find_last_index(layers, key)
            # The add-on's file comes after the experiment in Hydra's defaults list, yet it only holds defaults.
            if last < find_last_index(layers, MEMORY_BUDGET) or layers[last].source.startswith("method/"):
                values[key] = (budget + index) // len(keys)
    return Layer(MEMORY_BUDGET, values)


def _route_logger_options(logger: DictConfig, layers: Sequence[Layer]) -> list[Layer]:
    """With several loggers, move each `logger.OPTION` into every logger that has the option."""
    items = {str(key): value for key, value in logger.items_ex(resolve=False)}
    nodes = {name: node for name, node in items.items() if _is_component(node)}
    if "_target_" in logger or not nodes:
        return []
    routed = []
    for option, value in items.items():
        if option in nodes:
            continue
        targets = [name for name, node in nodes.items() if has_key(node, option)]
        if not targets:
            known = [f"logger.{name}" for node in nodes.values() for name in node]
            hint = suggest_name(f"logger.{option}", known) or f" Add it to one with +logger.NAME.{option}=VALUE."
            raise UserError(f"Unknown key 'logger.{option}': none of {', '.join(nodes)} has it.{hint}")
        for name in targets:
            nodes[name][option] = value
        del logger[option]
        source = layers[find_last_index(layers, f"logger.{option}")].source
        routed.append(Layer(source, {f"logger.{name}.{option}": value for name in targets}))
    return routed


def _is_component(node: object) -> bool:
    return isinstance(node, DictConfig) and "_target_" in node


def _set_output_directories(config: DictConfig, layers: Sequence[Layer]) -> None:
    """Record under `hydra.runtime.directories` the `run_dir` or `output_root` that Hydra's directory keys imply.

    They are kept apart from those two keys until resolution, since `hydra.sweep.dir=${output_root}/a` is common.
    """
    hydra = config.hydra
    if OmegaConf.is_missing(hydra.job, "num"):
        hydra.job.num, hydra.job.id = 0, "0"
    user_layers = [layer for layer in layers if layer.source != "_hydra.yaml"]
    run_dir, sweep_dir, subdir = (
        find_last_index(user_layers, f"hydra.{key}") >= 0 for key in ("run.dir", "sweep.dir", "sweep.subdir")
    )
    # Hydra reads only the key of the current mode. Here the other mode's key is used when that one is not set.
    if run_dir and not (hydra.mode is RunMode.MULTIRUN and (sweep_dir or subdir)):
        source, key, value = "hydra.run.dir", "run_dir", "${hydra.run.dir}"
    elif subdir:
        root = "${hydra.sweep.dir}" if sweep_dir else "${output_root}"
        source, key, value = "hydra.sweep.subdir", "run_dir", f"{root}/${{hydra.sweep.subdir}}"
    elif sweep_dir:
        source, key, value = "hydra.sweep.dir", "output_root", "${hydra.sweep.dir}"
    else:
        hydra.runtime.output_dir = hydra.runtime.cwd
        return
    hydra.runtime.output_dir = value
    own, theirs = find_last_index(layers, key), find_last_index(layers, source)
    if own == theirs and (given := layers[own].values.get(key)) and "${" not in f"{given}{layers[own].values[source]}":
        raise UserError(f"{key} and {source} both set where the run is saved. Remove one of them.")
    if theirs >= own:
        OmegaConf.update(hydra.runtime, "directories", {key: value}, force_add=True)
