"""Optimizer state that outlives each Trainer, and the optimizers that the config offers."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat
from torch import nn
from torch.optim import Optimizer

from mmcl_bench.errors import UserError

Decay = Annotated[float, Field(ge=0, lt=1)]
MakeOptimizer = Callable[[list[nn.Parameter]], Optimizer]


def adam(
    parameters: list[nn.Parameter],
    lr: NonNegativeFloat,
    betas: tuple[Decay, Decay],
    weight_decay: NonNegativeFloat,
    decoupled: bool,
) -> Optimizer:
    kind = torch.optim.AdamW if decoupled else torch.optim.Adam
    return kind(parameters, lr, betas, weight_decay=weight_decay, fused=True)


def sgd(
    parameters: list[nn.Parameter], lr: NonNegativeFloat, momentum: Decay, weight_decay: NonNegativeFloat
) -> Optimizer:
    fused = parameters[0].is_cuda  # only the fused kernel reads its learning rate from the device
    return torch.optim.SGD(parameters, lr, momentum, weight_decay=weight_decay, foreach=not fused, fused=fused)


class LearningRates:
    """The schedule's factor, applied to each parameter group. A fused CUDA optimizer gets its rate as a tensor."""

    def __init__(self, optimizers: Sequence[Optimizer]) -> None:
        self._base_rates = [(group, group["lr"]) for optimizer in optimizers for group in optimizer.param_groups]
        self._factor = 1.0
        self.are_on_device = all(group.get("fused") and group["params"][0].is_cuda for group, _ in self._base_rates)
        if self.are_on_device:
            for group, rate in self._base_rates:
                group["lr"] = torch.full((), rate, device=group["params"][0].device)

    def scale(self, factor: float) -> None:
        for group, rate in self._base_rates:
            if not self.are_on_device:
                group["lr"] = rate * factor
            elif factor != self._factor:
                group["lr"].fill_(rate * factor)
        self._factor = factor


class NothingToTrain(UserError):
    pass


def _fits(state: dict[str, Any], parameter: nn.Parameter) -> bool:
    """A parameter that has changed its shape starts afresh."""
    return all(value.shape in ((), parameter.shape) for value in state.values() if isinstance(value, torch.Tensor))


def _prepare_fused_state(optimizer: Optimizer, group: dict[str, Any]) -> None:
    for parameter in group["params"]:
        if group.get("momentum") and not group.get("dampening"):
            # Fused SGD cannot start momentum for some parameters only. Starting from zero is the same update.
            optimizer.state[parameter].setdefault("momentum_buffer", torch.zeros_like(parameter))
        state = optimizer.state.get(parameter, {})
        for key, value in state.items():
            # State saved on another kind of device may have another memory format, which a fused kernel misreads.
            if isinstance(value, torch.Tensor) and value.ndim and value.stride() != parameter.stride():
                state[key] = torch.empty_like(parameter).copy_(value)


class OptimizerStates:
    """State by optimizer and parameter name, so that it survives growth, new Trainers and checkpoints."""

    def __init__(self) -> None:
        self._stored: dict[str, dict[str, dict[str, Any]]] = {}
        self._live: dict[str, tuple[Optimizer, dict[str, nn.Parameter]]] = {}

    def build(self, name: str, module: nn.Module, make: MakeOptimizer) -> Optimizer:
        """An optimizer for the module's trainable parameters that carries on where the last of this name stopped."""
        stored = self.state_dict().get(name, {})
        trainable = {key: parameter for key, parameter in module.named_parameters() if parameter.requires_grad}
        if not trainable:
            raise NothingToTrain("The model has nothing to train. Set backbone.frozen=false, or use zero_shot or ncm.")
        optimizer = make(list(trainable.values()))
        state = {
            position: stored[key]
            for position, (key, parameter) in enumerate(trainable.items())
            if stored.get(key) and _fits(stored[key], parameter)
        }
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        for group in optimizer.param_groups:
            if group.get("fused"):
                _prepare_fused_state(optimizer, group)
        self._live[name] = optimizer, trainable
        return optimizer

    def state_dict(self) -> dict[str, Any]:
        for name, (optimizer, trainable) in self._live.items():
            self._stored.setdefault(name, {}).update({key: optimizer.state.get(p, {}) for key, p in trainable.items()})
        return self._stored

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._stored, self._live = state, {}
