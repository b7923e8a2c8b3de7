"""Adam-NSCL (Wang et al., 2021, arXiv:2103.07113).

Each layer's step Δ becomes Δ U Uᵀ, where U spans the approximate null space of the uncentred covariance of the layer's
inputs in old tasks: its eigenvectors with an eigenvalue of at most `threshold` times the smallest.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from mmcl_bench.data.samples import Samples
from mmcl_bench.float64 import get_float64_device
from mmcl_bench.methods.base import Method, Step
from mmcl_bench.methods.shared.by_name import ByName, trainable
from mmcl_bench.methods.shared.importance import fisher_diagonal, importance_batch_size
from mmcl_bench.methods.shared.layers import WeightLayer, hooked, weight_layers
from mmcl_bench.methods.shared.penalty import NO_BETTER_IN_CIL, QuadraticPenalty
from mmcl_bench.objectives.classify import Classify


class AdamNSCL(Method):
    capturable = True
    distributed = True
    known_in_cil = f"Adam-NSCL {NO_BETTER_IN_CIL}"

    def __init__(
        self,
        threshold: Annotated[float, Field(ge=1)],
        floor: PositiveFloat,
        normalize: bool,
        norm_strength: NonNegativeFloat,
    ) -> None:
        super().__init__()
        self.threshold, self.floor, self.normalize, self.norm_strength = threshold, floor, normalize, norm_strength
        self.covariance, self.projector, self.penalty = ByName(), ByName(), QuadraticPenalty()
        self._before: list[tuple[WeightLayer, Tensor, Tensor]] = []

    def start_task(self, samples: Samples) -> None:
        for name, covariance in self.covariance.items():
            projector = null_space_projector(covariance, self.threshold, self.floor)
            self.projector[name] = projector / projector.norm() if self.normalize else projector

    @torch.no_grad()
    def adjust_gradients(self, step: Step) -> None:
        self.penalty.add_gradient(self.model, self.norm_strength)
        layers = weight_layers(self.model)
        self._before = [
            (layers[name], _as_matrix(layers[name]), projector) for name, projector in self.projector.items()
        ]

    @torch.no_grad()
    def after_step(self, step: Step) -> None:
        while self._before:
            layer, before, projector = self._before.pop()
            stepped = _as_matrix(layer)
            after = before.addmm_(stepped - before, projector)  # in place, which mixed precision leaves in float32
            if layer is getattr(self.model, "classifier", None):  # a new class's row has no old output to keep
                after = torch.where(self._old_classes()[:, None], after, stepped)
            _set_matrix(layer, after)

    def _old_classes(self) -> Tensor:
        return next(part.seen_by[self.task - 1] for part in self.objective.modules() if isinstance(part, Classify))

    def end_task(self, samples: Samples) -> None:
        self.projector.clear()
        layers = {name: layer for name, layer in weight_layers(self.model).items() if layer.weight.requires_grad}

        def add_inputs(name: str, inputs: Tensor, _: Tensor) -> None:
            rows = _as_rows(layers[name], inputs.float())
            total = self.covariance.get(name)
            self.covariance[name] = rows.T @ rows if total is None else total.addmm_(rows.T, rows)

        with torch.no_grad(), hooked(layers, add_inputs):
            for batch in samples.chunks(4 * self.context.batch_size):
                self.objective.loss(self.objective.output(self.model, batch), batch)
        with _excluding([parameter for layer in layers.values() for parameter in layer.parameters()]):
            if self.norm_strength and trainable(self.model):
                batch_size = importance_batch_size(self.context)
                self.penalty.add(
                    self.model, fisher_diagonal(self.model, self.objective, samples, "empirical", batch_size)
                )


def null_space_projector(covariance: Tensor, threshold: float, floor: float) -> Tensor:
    """A dead unit makes the smallest eigenvalue 0, so it is taken to be at least `floor` times the largest."""
    values, vectors = torch.linalg.eigh(covariance.to(get_float64_device(covariance.device)).double())
    basis = vectors[:, values <= threshold * values[0].clamp(min=floor * values[-1])]
    return (basis @ basis.T).float().to(covariance.device)


def _has_bias(layer: WeightLayer) -> bool:
    return layer.bias is not None and layer.bias.requires_grad


def _as_rows(layer: WeightLayer, inputs: Tensor) -> Tensor:
    """The vectors that the layer's matrix multiplies: a convolution's patches, and a 1 for the bias."""
    if isinstance(layer, nn.Linear):
        rows = inputs.flatten(0, -2)
    else:
        rows = F.pad(inputs, layer._reversed_padding_repeated_twice)
        for axis, (size, stride, gap) in enumerate(zip(layer.kernel_size, layer.stride, layer.dilation, strict=True)):
            rows = rows.unfold(2 + axis, gap * (size - 1) + 1, stride)[..., ::gap]
        rows = rows.movedim(1, inputs.ndim - 1).reshape(-1, layer.weight[0].numel())
    return F.pad(rows, (0, 1), value=1) if _has_bias(layer) else rows


def _as_matrix(layer: WeightLayer) -> Tensor:
    return torch.cat([weights.reshape(len(weights), -1) for weights in trainable(layer).values()], dim=1)


def _set_matrix(layer: WeightLayer, matrix: Tensor) -> None:
    for weights, part in zip(trainable(layer).values(), matrix.split(layer.weight[0].numel(), dim=1), strict=True):
        weights.copy_(part.view_as(weights))


@contextmanager
def _excluding(parameters: list[nn.Parameter]) -> Iterator[None]:
    """From what is trainable."""
    excluded = [parameter.requires_grad_(False) for parameter in parameters if parameter.requires_grad]
    try:
        yield
    finally:
        for parameter in excluded:
            parameter.requires_grad_(True)
