"""Format 1 options and state of the adaptation and prompt methods."""

import json
import re
from collections.abc import Iterator
from typing import Any

_LORA_DOWN = re.compile(r"(?P<layer>.+)/lora_A/(?P<pair>\w+)/weight")
_PREFIX_PARAMETERS = {"DualPrompt": "general|experts", "CodaPrompt": "prompts", "MissingPrompts": "prompts"}


def migrate_record(record: dict[str, Any]) -> None:
    config = record["config"]
    for _, class_name, options in _iterate_methods(config):
        if class_name == "OLoRA":
            options["alpha"] = float(config["backbone"]["lora_rank"])
        elif class_name == "MoEAdapters":
            options["use_task_id"] = False
        elif class_name in _PREFIX_PARAMETERS:
            del options["prefix_gain"]


def migrate_checkpoint(checkpoint: dict[str, Any]) -> None:
    for index, class_name, options in _iterate_methods(json.loads(checkpoint["record"])["config"]):
        for snapshot in {"WiseFT": ["before"], "ZSCL": ["start", "mean"]}.get(class_name, []):
            _multiply_lora_factors(checkpoint["state"], f"methods.{index}.{snapshot}.")
        if class_name in _PREFIX_PARAMETERS and (gain := options["prefix_gain"]) != 1:
            # The method is also the `prompter` of the model and of its copies.
            names = rf"(^methods\.{index}|prompter)[./]({_PREFIX_PARAMETERS[class_name]})[./]\d+$"
            _fold_prefix_gain(checkpoint, re.compile(names), gain)


def _iterate_methods(config: dict[str, Any]) -> Iterator[tuple[int, str, dict[str, Any]]]:
    """Yield the index, class name and options of each built-in method."""
    for index, options in enumerate(filter(None, (config.get("method"), config.get("addon")))):
        if (target := options.get("_target_", "")).startswith("mmcl_bench.methods."):
            yield index, target.rpartition(".")[2], options


def _fold_prefix_gain(checkpoint: dict[str, Any], names: re.Pattern[str], gain: float) -> None:
    """Multiply the prefixes by `gain`, and convert the statistics of their gradients to the new unit."""
    state = checkpoint["state"]
    for key in filter(names.search, state):
        power = -2 if ".importance." in key else 0 if ".path." in key else 1  # in the state of an add-on such as si
        state[key] = state[key] * gain**power  # not in place, since keys share tensors
    for states in checkpoint["optimizers"].values():
        for moments in (states[key] for key in filter(names.search, states)):
            for name, power in (("exp_avg", -1), ("exp_avg_sq", -2), ("momentum_buffer", -1)):
                if moments.get(name) is not None:
                    moments[name] = moments[name] * gain**power


def _multiply_lora_factors(state: dict[str, Any], prefix: str) -> None:
    """Replace the LoRA factors in the snapshot at `prefix` by each layer's dense update. Format 1 has a scale of 1."""
    for key in [key for key in state if key.startswith(prefix)]:
        if match := _LORA_DOWN.fullmatch(key):
            layer, pair = match["layer"], match["pair"]
            factors = [(state.pop(f"{layer}/lora_B/{pair}/weight"), state.pop(key))]
            # Beside o_lora, the pairs of earlier tasks are frozen, so they are only in the model.
            model_layer = "model." + layer.removeprefix(prefix).replace("/", ".")
            for number in range(0 if pair == "default" else int(pair.removeprefix("pair_"))):
                name = f"pair_{number}" if number else "default"
                factors.append(tuple(state[f"{model_layer}.lora_{side}.{name}.weight"] for side in "BA"))
            state[layer] = sum((up.flatten(1) @ down.flatten(1)).unflatten(1, down.shape[1:]) for up, down in factors)
