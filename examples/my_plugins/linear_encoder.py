"""An image encoder of one dense layer."""

from math import prod

from torch import Tensor, nn

from mmcl_bench.api import Encoder, InputSpec


class LinearEncoder(Encoder):
    def __init__(self, spec: InputSpec, width: int) -> None:
        super().__init__()
        self.width = width
        self.dense = nn.Linear(prod(spec.shape), width)

    def forward(self, images: Tensor) -> Tensor:
        return self.dense(images.flatten(1) / 255)
