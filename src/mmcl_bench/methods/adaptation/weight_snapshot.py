"""Interpolation and distance in weight space, where a LoRA layer counts as its product and never as its factors."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from mmcl_bench.methods.adaptation.lora import compute_update, find_lora_layers, get_trainable_factors
from mmcl_bench.methods.adaptation.snapshot import get_trained_tensors
from mmcl_bench.methods.shared.by_name import ByName


class WeightSnapshot(ByName):
    """A copy of the trained tensors of a model. A LoRA layer is stored under its own name, as its dense update."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self._lora_names = frozenset(layers := find_lora_layers(model))
        factors = {factor for layer in layers.values() for factor in get_trainable_factors(layer)}
        for name, tensor in get_trained_tensors(model).items():
            if tensor not in factors:
                self[name] = tensor.detach().clone()
        for name, layer in layers.items():
            self[name] = compute_update(layer).detach().contiguous()

    @torch.no_grad()
    def interpolate_towards(self, model: nn.Module, fraction: float | Tensor) -> None:
        """Set the snapshot to (1 − fraction) · snapshot + fraction · model."""
        for tensor, stored in self._iterate_tensors(model):
            stored.lerp_(tensor, fraction)
        for layer, stored in self._iterate_lora_layers(model):
            stored.lerp_(compute_update(layer), fraction)

    @torch.no_grad()
    def blend_into(self, model: nn.Module, fraction: float = 1.0) -> None:
        """Set the model to fraction · snapshot + (1 − fraction) · model, which invalidates the snapshot.

        A blend of LoRA products exceeds the pair's rank, so the difference is added to the frozen base weight.
        """
        for tensor, stored in self._iterate_tensors(model):
            tensor.lerp_(stored, fraction)
        for layer, stored in self._iterate_lora_layers(model):
            layer.get_base_layer().weight.add_(stored - compute_update(layer), alpha=fraction)
            _include_in_checkpoints(layer.get_base_layer())

    @torch.no_grad()
    def add_distance_gradient(self, model: nn.Module, coefficient: float) -> None:
        """Add the gradient of coefficient · ‖model − snapshot‖² to each parameter that has a `.grad`."""
        for tensor, stored in self._iterate_tensors(model):
            if tensor.grad is not None:
                tensor.grad.add_(tensor - stored, alpha=2 * coefficient)
        for layer, stored in self._iterate_lora_layers(model):
            if factors := [factor for factor in get_trainable_factors(layer) if factor.grad is not None]:
                with torch.enable_grad(), torch.autocast(stored.device.type, enabled=False):
                    update = compute_update(layer)
                    gradients = torch.autograd.grad(update, factors, update.detach() - stored)
                for factor, gradient in zip(factors, gradients, strict=True):
                    factor.grad.add_(gradient, alpha=2 * coefficient)

    def _iterate_tensors(self, model: nn.Module) -> Iterator[tuple[Tensor, Tensor]]:
        tensors = dict(model.named_parameters()) | dict(model.named_buffers())
        return ((tensors[name], stored) for name, stored in self.items() if name not in self._lora_names)

    def _iterate_lora_layers(self, model: nn.Module) -> Iterator[tuple[Any, Tensor]]:
        return ((model.get_submodule(name), stored) for name, stored in self.items() if name in self._lora_names)


def track_blended_weights(model: nn.Module) -> None:
    """Keep a base weight that `blend_into` changed in later checkpoints, once it is restored from one."""
    for layer in find_lora_layers(model).values():
        layer.get_base_layer().register_load_state_dict_pre_hook(_include_if_restored)


def _include_if_restored(base_layer: nn.Module, state: Mapping[str, Any], prefix: str, *_: Any) -> None:
    if f"{prefix}weight" in state:
        _include_in_checkpoints(base_layer)


def _include_in_checkpoints(base_layer: nn.Module) -> None:
    """Undo `mark_reloadable`: the weight no longer equals the pretrained one."""
    vars(base_layer.weight)["reloadable"] = False
