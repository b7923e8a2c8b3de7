"""PackNet (Mallya and Lazebnik, 2018, arXiv:1711.05769).

A task trains the free weights, releases the smallest of them in each layer, and retrains the rest, which are then its
own for good. It answers with its own weights and the earlier tasks'.
"""

from typing import Annotated, Self, cast

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.samples import Samples
from mmcl_bench.methods.base import Method, Needs, Phase, Step
from mmcl_bench.methods.shared.by_name import ByName, trainable
from mmcl_bench.methods.shared.by_task import answer_by_task
from mmcl_bench.methods.shared.masks import Hold, swapped
from mmcl_bench.models.fused import FusedModel

FREE = 2**15 - 1  # an owner later than any task


class PackNet(Method):
    capturable = True
    needs = Needs(task_id=True, backbone="fused")
    isolates_tasks = exclusive = True

    def __init__(self, prune: Annotated[float, Field(ge=0, lt=1)], retrain: PositiveFloat) -> None:
        super().__init__()
        self.prune, self.retrain = prune, retrain
        self.owner, self.heads, self.hold = ByName(), torch.nn.ModuleList(), Hold()
        self.retraining = False

    def grow(self) -> None:
        self.heads.append(ByName())

    def phases(self, samples: Samples) -> list[Phase]:
        return [Phase("train", samples), Phase("retrain", samples, self.retrain, start=lambda: self._prune(samples))]

    def _prune(self, samples: Samples) -> None:
        for name, weights in self._used(samples).items():
            if weights.ndim > 1:
                owner = self.owner.get(name)
                owner = torch.full_like(weights, FREE, dtype=torch.int16) if owner is None else owner
                self.owner[name] = owner.masked_fill(largest(weights, owner == FREE, 1 - self.prune), self.task)
                weights.data.masked_fill_(self.owner[name] == FREE, 0)
        self.retraining = True

    def _used(self, samples: Samples) -> dict[str, torch.nn.Parameter]:
        """The shared parameters that this task's outputs depend on: it leaves another modality's encoder alone."""
        batch, heads = next(samples.chunks(2)), self._head_names()
        shared = {name: weights for name, weights in trainable(self.model).items() if name not in heads}
        loss = self.objective.loss(self.objective.output(self.model, batch), batch).sum()
        gradients = torch.autograd.grad(loss, list(shared.values()), allow_unused=True) if shared else ()
        return {name: shared[name] for name, gradient in zip(shared, gradients, strict=True) if gradient is not None}

    def _head_names(self) -> list[str]:
        return cast(FusedModel, self.model).head_parameters()

    def adjust_gradients(self, step: Step) -> None:
        for name, owner in self.owner.items():
            self.hold.add(self.model.get_parameter(name), owner != (self.task if self.retraining else FREE))

    def after_step(self, step: Step) -> None:
        self.hold.restore()

    def end_task(self, samples: Samples) -> None:
        for name, weights in self._used(samples).items():
            if name not in self.owner:  # biases and norms belong whole to the first task that uses them
                self.owner[name] = torch.full_like(weights, self.task, dtype=torch.int16)
        for name in self._head_names():
            cast(ByName, self.heads[self.task])[name] = self.model.get_parameter(name).detach().clone()
        self.retraining = False

    def train(self, mode: bool = True) -> Self:
        """The loop sets the model's mode first. Norms that have an owner keep their statistics."""
        for name, layer in self.model.named_modules():
            if hasattr(layer, "running_mean") and f"{name}.weight" in self.owner:
                layer.eval()
        return super().train(mode)

    def predict(self, batch: Batch) -> Tensor:
        return answer_by_task(batch, self._answer)

    def _answer(self, task: int, batch: Batch) -> Tensor:
        if task >= len(self.heads):  # not learned yet
            return self.objective.predict(self.model, batch)
        weights = {
            name: self.model.get_parameter(name).data.where(owner <= task, 0) for name, owner in self.owner.items()
        }
        with swapped(self.model, weights | dict(cast(ByName, self.heads[task]).items())):
            return self.objective.predict(self.model, batch)

    def get_extra_state(self) -> bool:
        return self.retraining

    def set_extra_state(self, state: bool) -> None:
        self.retraining = state


def largest(weights: Tensor, among: Tensor, share: float) -> Tensor:
    """A mask of this share of the weights in `among`, by magnitude."""
    order = weights.detach().abs().where(among, -1).flatten().argsort(descending=True, stable=True)
    mask = torch.zeros(weights.numel(), dtype=torch.bool, device=weights.device)
    return mask.index_fill(0, order[: round(share * int(among.sum()))], True).view(weights.shape)
