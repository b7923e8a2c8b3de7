"""Memory Aware Synapses (Aljundi et al., 2018, arXiv:1711.09601).

L = L_task + strength · Σ_k Ω_k (θ_k − θ*_k)², where each task adds to Ω_k its samples' mean of |∂ ‖F(x)‖² / ∂θ_k|.
"""

from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.samples import Samples
from mmcl_bench.methods.base import Method, Step
from mmcl_bench.methods.shared.importance import importance_batch_size, mean_gradient_size
from mmcl_bench.methods.shared.penalty import NO_BETTER_IN_CIL, QuadraticPenalty


class MAS(Method):
    capturable = True
    distributed = True
    known_in_cil = f"MAS {NO_BETTER_IN_CIL}"

    def __init__(self, strength: NonNegativeFloat, importance_samples: PositiveInt | None = None) -> None:
        super().__init__()
        self.strength, self.importance_samples = strength, importance_samples
        self.penalty = QuadraticPenalty()

    def adjust_gradients(self, step: Step) -> None:
        self.penalty.add_gradient(self.model, 2 * self.strength)

    def end_task(self, samples: Samples) -> None:
        def squared_norm(batch: Batch) -> list[Tensor]:
            return [self.objective.squared_norm(self.objective.output(self.model, batch), batch)]

        batch_size = importance_batch_size(self.context)
        sensitivity = mean_gradient_size(self.model, squared_norm, samples, 1, batch_size, self.importance_samples)
        self.penalty.add(self.model, sensitivity, online_decay=1)
