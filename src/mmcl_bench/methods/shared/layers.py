"""Watching and changing a model's dense and convolutional layers from outside."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from functools import partial
from typing import Any

from torch import Tensor, nn

WeightLayer = nn.Linear | nn.Conv1d | nn.Conv2d
Hook = Callable[[str, Tensor, Tensor], Tensor | None]  # (layer's name, input, output) to a new output, or None


def weight_layers(model: nn.Module) -> dict[str, WeightLayer]:
    """The layers in which each output unit reads every input unit."""
    return {
        name: layer
        for name, layer in model.named_modules()
        if isinstance(layer, WeightLayer) and getattr(layer, "groups", 1) == 1
    }


def unit_axis(layer: nn.Module) -> int:
    """Of the layer's input and output."""
    return -1 if isinstance(layer, nn.Linear) else 1


def along(axis: int, values: Tensor, like: Tensor) -> Tensor:
    """A vector, shaped to broadcast along one axis of `like`."""
    return values.view(-1, *[1] * (like.ndim - 1 - axis % like.ndim))


@contextmanager
def hooked(layers: Mapping[str, nn.Module], hook: Hook) -> Iterator[None]:
    def call(name: str, layer: nn.Module, args: tuple[Tensor, ...], output: Tensor) -> Tensor | None:
        return hook(name, args[0], output)

    with ExitStack() as handles:
        for name, layer in layers.items():
            handles.enter_context(layer.register_forward_hook(partial(call, name)))
        yield


def reset_parameters(layer: nn.Module) -> None:
    """Reinitialize `layer` from the CPU's generator, so that every device gets the same values."""
    fresh: Any = deepcopy(layer).cpu()
    for parameter in fresh.parameters():
        parameter.data = parameter.data.contiguous()  # values are drawn in memory order
    fresh.reset_parameters()
    layer.load_state_dict(fresh.state_dict())
