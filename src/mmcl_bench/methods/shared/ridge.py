"""Ridge regression on a random expansion of features. It keeps only sums, so the order of the tasks cannot matter."""

from collections.abc import Callable
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmcl_bench.float64 import get_float64_device

_RIDGES = 10.0 ** torch.arange(-8, 9, dtype=torch.float64)
_FITTED_SHARE = 0.8  # of the samples in a search; the others judge it
_LEAST_RIDGE = 1e-13  # as a share of the Gram matrix's trace; a smaller one would be lost in rounding


class RandomRidge(nn.Module):
    """W = (HᵀH + ridge · I)⁻¹ HᵀY over all samples so far, with H = relu(features · projection) and Y one-hot.

    In float64, because the Gram matrix HᵀH squares the condition number.
    """

    projection: Tensor
    gram: Tensor
    cross: Tensor  # HᵀY
    weights: Tensor
    seen: Tensor  # for each class
    ridge: Tensor  # of the latest solution

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def expand(self, features: Tensor) -> Tensor:
        return (features.to(self.projection.device).double() @ self.projection).relu()

    def learn(self, features: Tensor, labels: Tensor, classes: int, ridge: float | None) -> None:
        """Add these samples and solve again. Without a `ridge`, the best one for these samples is used."""
        if not hasattr(self, "gram"):
            self._allocate(features.shape[1], classes, get_float64_device(features.device))
        labels = labels.to(self.gram.device)
        hidden, targets = self.expand(features), F.one_hot(labels, classes).double()
        self.gram += hidden.T @ hidden
        self.cross += hidden.T @ targets
        self.seen[labels] = True
        self.ridge.fill_(best_ridge(hidden, targets) if ridge is None else ridge)
        self.ridge.clamp_(min=_LEAST_RIDGE * self.gram.trace())
        regularised = self.gram.clone()
        regularised.diagonal().add_(self.ridge)
        self.weights = torch.cholesky_solve(self.cross, torch.linalg.cholesky(regularised)).contiguous()

    def forward(self, features: Tensor) -> Tensor:
        """A score for each class, near 1 for the right one; -inf for a class not yet seen."""
        return (self.expand(features) @ self.weights).float().masked_fill(~self.seen, -torch.inf).to(features.device)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """`Module.to` calls this. The buffers stay on the CPU if the target device has no float64."""
        target = fn(torch.empty(0)).device
        return super()._apply(fn, recurse) if get_float64_device(target) == target else self

    def _allocate(self, inputs: int, classes: int, device: torch.device) -> None:
        self.register_buffer("projection", torch.randn(inputs, self.width).double().to(device))
        shapes = {"gram": (self.width,) * 2, "cross": (self.width, classes), "weights": (self.width, classes)}
        for name, shape in (shapes | {"ridge": ()}).items():
            self.register_buffer(name, self.projection.new_zeros(shape))
        self.register_buffer("seen", torch.zeros(classes, dtype=torch.bool, device=device))


def best_ridge(hidden: Tensor, targets: Tensor) -> float:
    """The power of ten whose fit to a random part of the samples has the least squared error on the others."""
    order, ridges = torch.randperm(len(hidden)).to(hidden.device), _RIDGES.to(hidden.device)
    fitted, held_out = order.tensor_split([int(_FITTED_SHARE * len(order))])
    errors = held_out_errors(hidden[fitted], targets[fitted], hidden[held_out], targets[held_out], ridges)
    return float(ridges[errors.argmin()])


def held_out_errors(x: Tensor, y: Tensor, other_x: Tensor, other_y: Tensor, ridges: Tensor) -> Tensor:
    """For each ridge, the squared error on the other samples. One eigendecomposition serves them all."""
    # (XᵀX + λI)⁻¹Xᵀ = Xᵀ(XXᵀ + λI)⁻¹, so the smaller of the two matrices will do.
    square, left, right = (x @ x.T, other_x @ x.T, y) if len(x) < x.shape[1] else (x.T @ x, other_x, x.T @ y)
    values, vectors = torch.linalg.eigh(square)
    values, left, right = values.clamp(min=0), left @ vectors, vectors.T @ right
    return torch.stack([(left / (values + ridge) @ right - other_y).square().sum() for ridge in ridges])
