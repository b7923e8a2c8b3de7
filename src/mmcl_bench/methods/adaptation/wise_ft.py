"""WiSE-FT (Wortsman et al., 2022, arXiv:2109.01903), after each task as in Zheng et al. (2023).

θ ← strength · θ_before + (1 − strength) · θ_after. Under LoRA, θ is the effective weight W₀ + BA.
"""

from typing import Annotated

from pydantic import Field

from mmcl_bench.data.samples import Samples
from mmcl_bench.methods.adaptation.snapshot import starts_trained
from mmcl_bench.methods.adaptation.weight_snapshot import WeightSnapshot, track_blended_weights
from mmcl_bench.methods.base import Method


class WiseFT(Method):
    distributed = True
    capturable = True
    rewrites_weights = True

    def __init__(self, strength: Annotated[float, Field(ge=0, le=1)]) -> None:
        super().__init__()
        self.strength = strength

    def set_up(self) -> None:
        track_blended_weights(self.model)

    def grow(self) -> None:
        self.before = WeightSnapshot(self.model)

    def end_task(self, samples: Samples) -> None:
        if self.strength > 0 and (self.task > 0 or starts_trained(self.model)):
            self.before.blend_into(self.model, self.strength)
