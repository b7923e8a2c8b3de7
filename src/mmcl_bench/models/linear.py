"""Faster dense layers on AMD CPUs, where PyTorch's default (MKL) leaves AVX-512 unused and oneDNN does not."""

from functools import cache
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_MIN_MULTIPLICATIONS = 4_000_000  # below this, oneDNN's setup costs more than it saves


@cache
def _onednn_is_faster() -> bool:
    cpuinfo = Path("/proc/cpuinfo")
    wide = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return wide and cpuinfo.exists() and "AuthenticAMD" in cpuinfo.read_text()


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, to rounding."""
    if (
        x.is_cpu
        and x.numel() * weight.shape[0] >= _MIN_MULTIPLICATIONS
        and x.dtype == weight.dtype == torch.float32
        and _onednn_is_faster()
        and not torch.is_autocast_enabled("cpu")
        and not torch._C._are_functorch_transforms_active()
    ):
        return _OneDnnLinear.apply(x, weight, bias) if torch.is_grad_enabled() else _product(x, weight, bias)
    return F.linear(x, weight, bias)


def _product(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if not x.is_contiguous():
        x = x[None].contiguous()[0]  # PyTorch transposes a plain matrix on one thread
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = context.saved_tensors
        for_x, for_weight, for_bias = context.needs_input_grad
        rows = gradient.reshape(-1, weight.shape[0])
        return (
            linear(gradient, weight.T) if for_x else None,
            linear(rows.T, x.reshape(-1, weight.shape[1]).T) if for_weight else None,
            rows.sum(0) if for_bias else None,
        )


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)
