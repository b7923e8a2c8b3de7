"""Synaptic Intelligence (Zenke et al., 2017, arXiv:1703.04200).

L = L_task + strength · Σ_k Ω_k (θ_k − θ*_k)², where Ω_k = Σ_tasks ω_k / (Δ_k² + damping), Δ_k is how far θ_k moved in
a task, and ω_k = −Σ_steps g_k δθ_k is its share in lowering that task's loss.
"""

from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from mmcl_bench.data.samples import Samples
from mmcl_bench.methods.base import Method, Step
from mmcl_bench.methods.shared.by_name import ByName, trainable
from mmcl_bench.methods.shared.penalty import NO_BETTER_IN_CIL, QuadraticPenalty


class SI(Method):
    capturable = True
    distributed = True
    known_in_cil = f"SI {NO_BETTER_IN_CIL}"

    def __init__(
        self, strength: NonNegativeFloat, damping: PositiveFloat = 0.1, gradient: Literal["task", "total"] = "task"
    ) -> None:
        super().__init__()
        self.strength, self.damping, self.gradient = strength, damping, gradient
        self.penalty, self.path, self.start = QuadraticPenalty(), ByName(), ByName()
        self._pending: list[tuple[Tensor, Tensor, Tensor, nn.Parameter]] = []

    def start_task(self, samples: Samples) -> None:
        for name, weights in trainable(self.model).items():
            self.path[name], self.start[name] = torch.zeros_like(weights), weights.detach().clone()

    @torch.no_grad()
    def adjust_gradients(self, step: Step) -> None:
        if self.gradient == "total":
            self.penalty.add_gradient(self.model, 2 * self.strength)
        self._pending = [
            (path, weights.grad.nan_to_num(0, 0, 0), weights.clone(), weights)  # float16 overflows in a skipped step
            for name, weights in self.model.named_parameters()
            if weights.grad is not None and (path := self.path.get(name)) is not None
        ]
        if self.gradient == "task":
            self.penalty.add_gradient(self.model, 2 * self.strength)

    @torch.no_grad()
    def after_step(self, step: Step) -> None:
        while self._pending:
            path, gradient, before, weights = self._pending.pop()
            path.addcmul_(gradient, before.sub_(weights))

    @torch.no_grad()
    def end_task(self, samples: Samples) -> None:
        moved = {name: self.model.get_parameter(name) - start for name, start in self.start.items()}
        shares = {name: self.path[name] / (distance.square() + self.damping) for name, distance in moved.items()}
        self.penalty.add(self.model, shares, online_decay=1)
        for importance in self.penalty.importance.buffers():
            importance.clamp_(min=0)  # a negative one would reward moving away without limit
        self.path.clear()
        self.start.clear()
