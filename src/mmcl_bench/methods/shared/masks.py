"""Keeping parts of one network for each task."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor, nn


class Hold:
    """Puts weights back after the optimizer's step: with no gradient, momentum and decay would still move them."""

    def __init__(self) -> None:
        self._held: list[tuple[Tensor, Tensor, Tensor]] = []

    def add(self, weights: Tensor, mask: Tensor) -> None:
        if weights.grad is not None:
            weights.grad.masked_fill_(mask, 0)
            self._held.append((weights, mask, weights.detach().clone()))

    @torch.no_grad()
    def restore(self) -> None:
        while self._held:
            weights, mask, before = self._held.pop()
            torch.where(mask, before, weights, out=weights)


@contextmanager
def swapped(model: nn.Module, replacements: Mapping[str, Tensor]) -> Iterator[None]:
    """The model with other values in these parameters and buffers."""
    state = model.state_dict(keep_vars=True)
    originals = {name: state[name].data for name in replacements}
    try:
        for name, values in replacements.items():
            state[name].data = values
        yield
    finally:
        for name, values in originals.items():
            state[name].data = values
