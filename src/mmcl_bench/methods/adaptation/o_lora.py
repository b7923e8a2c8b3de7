"""O-LoRA (Wang et al., 2023, arXiv:2310.14152): a new LoRA pair for each task, W = W₀ + α/r · Σ_t B_t A_t.

L = L_task + strength · Σ_layers Σ_{i<t} ‖A_i A_tᵀ‖₁, where the earlier pairs are frozen.
"""

from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from mmcl_bench.methods.adaptation.lora import add_pair, require_lora_layers, set_alpha
from mmcl_bench.methods.base import Method, Needs, Step


class OLoRA(Method):
    needs = Needs(backbone="pretrained")
    distributed = True
    capturable = True
    switches = ()  # at strength 0 it still adds pairs: the paper's IncLoRA

    def __init__(self, strength: NonNegativeFloat, alpha: PositiveFloat) -> None:
        super().__init__()
        self.strength, self.alpha = strength, alpha

    def set_up(self) -> None:
        self.layers = require_lora_layers(self.model)

    def grow(self) -> None:
        for layer in self.layers:
            if self.task > 0:
                add_pair(layer)
            set_alpha(layer, self.alpha)

    def loss(self, step: Step, loss: Tensor) -> Tensor:
        if self.task == 0:
            return loss
        return loss + self.strength * sum(map(overlap, self.layers))


def overlap(layer: Any) -> Tensor:
    *old, new = (down.weight.flatten(1) for down in layer.lora_A.values())
    return (torch.cat(old) @ new.T).abs().sum()
