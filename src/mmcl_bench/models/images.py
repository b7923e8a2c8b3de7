"""Encoders for small images, with pixels from 0 to 255, and for features. All are trained from scratch."""

from itertools import pairwise
from math import prod

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from mmcl_bench.data.records import Array
from mmcl_bench.models.arrays import allocate_float32
from mmcl_bench.models.base import Encoder, InputSpec
from mmcl_bench.models.linear import Linear

_CHUNK_ELEMENTS = 2**22
_LINEAR_RANGE = 4.0  # in standard deviations


class MLP(Encoder):
    """Dense layers on the flattened input, which is divided by `scale`. `standardize` applies to feature modalities."""

    def __init__(
        self,
        spec: InputSpec,
        hidden: list[PositiveInt],
        dropout: float = 0,
        scale: float = 255,
        standardize: bool = False,
    ) -> None:
        super().__init__()
        self.statistics = spec.statistics if standardize else None
        widths = [prod(spec.shape), *hidden]
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise(widths):
            self.layers.extend([Linear(inputs, outputs), nn.ReLU(inplace=True), *[nn.Dropout(dropout)] * (dropout > 0)])
        self.width, self.scale = widths[-1], scale

    def prepare(self, values: Array) -> Array:
        """Return z-scores, compressed by asinh: a later task may lie thousands of deviations from the first."""
        if self.statistics is None:
            return values
        mean, scale = (np.reshape(self.statistics[name], values.shape[1:]) for name in ("mean", "scale"))
        standardized, chunk_size = allocate_float32(values.shape), max(_CHUNK_ELEMENTS // mean.size, 1)
        for start in range(0, len(values), chunk_size):
            rows = slice(start, start + chunk_size)
            standardized[rows] = _LINEAR_RANGE * np.arcsinh((values[rows] - mean) / (_LINEAR_RANGE * scale))
        return standardized

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x.flatten(1) / self.scale)


class _Convolutional(Encoder):
    layers: nn.Sequential

    def forward(self, images: Tensor) -> Tensor:
        return self.layers((images / 127.5 - 1).contiguous(memory_format=torch.channels_last))


def _normed_convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class CNN(_Convolutional):
    """Blocks of convolution, BatchNorm, ReLU and max-pooling, then one dense layer."""

    def __init__(self, spec: InputSpec, channels: list[PositiveInt], width: PositiveInt, dropout: float = 0) -> None:
        super().__init__()
        side, depths = spec.shape[-1], [spec.shape[0], *channels]
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise(depths):
            self.layers.extend([_normed_convolution(inputs, outputs, 3), nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True)])
            side = -(-side // 2)
        self.layers.extend([nn.Flatten(), nn.Dropout(dropout), Linear(depths[-1] * side**2, width), nn.ReLU()])
        self.width = width


class _ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first = _normed_convolution(inputs, outputs, 3, stride)
        self.second = _normed_convolution(outputs, outputs, 3)
        reshapes = stride > 1 or inputs != outputs
        self.shortcut = _normed_convolution(inputs, outputs, 1, stride) if reshapes else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.second(self.first(x).relu_()) + self.shortcut(x)).relu_()


class ResNet(_Convolutional):
    """He et al. (2016), with the 3x3 stem used for small images and projection shortcuts."""

    def __init__(self, spec: InputSpec, channels: list[PositiveInt], blocks: PositiveInt) -> None:
        super().__init__()
        self.width = channels[0]
        self.layers = nn.Sequential(_normed_convolution(spec.shape[0], self.width, 3), nn.ReLU())
        for stage, outputs in enumerate(channels):
            for block in range(blocks):
                self.layers.append(_ResidualBlock(self.width, outputs, stride=2 if stage and not block else 1))
                self.width = outputs
        self.layers.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten()])
