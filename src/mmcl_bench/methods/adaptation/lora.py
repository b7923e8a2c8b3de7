"""The LoRA layers that `backbone.lora_rank` put in a model."""

from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

from mmcl_bench.errors import UserError


def find_lora_layers(model: nn.Module) -> dict[str, Any]:
    """Return peft's layers by name. They are matched by attribute, since peft is an optional dependency."""
    return {name: module for name, module in model.named_modules() if hasattr(module, "lora_A")}


def require_lora_layers(model: nn.Module) -> list[Any]:
    if layers := find_lora_layers(model):
        return list(layers.values())
    raise UserError(
        "This method trains LoRA pairs, and the backbone has none. Set backbone.lora_rank=8 and backbone.frozen=false, "
        "on data that has a modality of the pretrained model."
    )


def get_trainable_factors(layer: Any) -> list[Any]:
    return [factor for factor in (*layer.lora_A.parameters(), *layer.lora_B.parameters()) if factor.requires_grad]


def compute_update(layer: Any) -> Tensor:
    """Return Σ scale · B A over the layer's pairs, in the shape and precision of its base weight."""
    with torch.autocast(layer.get_base_layer().weight.device.type, enabled=False):
        return reduce(torch.add, map(layer.get_delta_weight, layer.lora_A))


def set_alpha(layer: Any, alpha: float) -> None:
    """Scale each of the layer's pairs by alpha / rank."""
    for name in layer.lora_A:
        layer.set_scale(name, alpha / layer.lora_alpha[name])


def add_pair(layer: Any) -> None:
    """Freeze the layer's pairs, and add a new one of the same rank to their sum."""
    from peft import LoraConfig, inject_adapter_in_model

    rank = next(iter(layer.r.values()))
    config = LoraConfig(r=rank, lora_alpha=rank, target_modules=["layer"])
    # Through a holder, because peft freezes everything else in the module that it is given.
    inject_adapter_in_model(config, nn.ModuleDict({"layer": layer}), f"pair_{len(layer.lora_A)}")
    *old, _ = names = list(layer.lora_A)
    layer.set_adapter(names)
    for name in old:
        layer.lora_A[name].requires_grad_(False)
        layer.lora_B[name].requires_grad_(False)
