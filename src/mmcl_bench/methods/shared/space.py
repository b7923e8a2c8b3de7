"""Samples as vectors, in which a method can make new ones."""

from collections.abc import Collection
from math import prod
from typing import Any, Literal, cast

import numpy as np
import torch
from torch import Tensor

from mmcl_bench.data.batch import Batch
from mmcl_bench.errors import UserError
from mmcl_bench.methods.base import Context
from mmcl_bench.models.base import StagedEncoder, freeze
from mmcl_bench.models.fused import FusedModel, encoded

_MAX_VALUES = 2**15  # of one modality's input; a 104 px colour image
Kind = Literal["pixels", "values", "features"]


class SampleSpace:
    """All modalities side by side, then a flag for the presence of each, if there are several.

    Pixels and flags lie between 0 and 1. Text, and whatever a pretrained or frozen encoder reads, stands as features.
    """

    def __init__(self, context: Context) -> None:
        self._context = context  # through which the model is reached, so that it is not counted as kept
        self.parts = {name: self._form(name, shape) for name, shape in context.outline.shapes.items()}
        self.sizes = [prod(shape) for _, shape in self.parts.values()]
        self.flags = len(self.parts) if len(self.parts) > 1 else 0
        self.width = sum(self.sizes) + self.flags

    @property
    def _model(self) -> FusedModel:
        return cast(FusedModel, self._context.model)

    def _form(self, modality: str, shape: list[int]) -> tuple[Kind, tuple[int, ...]]:
        encoder = self._model.encoder(modality)
        frozen = {parameter.requires_grad for parameter in encoder.parameters()} == {False}
        if modality == "text" or frozen or isinstance(encoder, StagedEncoder):
            return "features", (encoder.width,)
        prepared = encoder.prepare(np.zeros((1, *shape), np.uint8 if modality == "image" else np.float32)).shape[1:]
        if prod(prepared) > _MAX_VALUES:
            raise UserError(
                f"One {modality} input has {prod(prepared):,} values, and at most {_MAX_VALUES:,} can be generated. "
                "Use smaller inputs, or a pretrained backbone, whose features are generated instead."
            )
        return "pixels" if modality == "image" else "values", prepared

    def freeze_encoders(self) -> None:
        """Generated features would go stale if their encoders went on learning."""
        for modality, (kind, _) in self.parts.items():
            if kind == "features":
                freeze(self._model.encoder(modality))

    def vectors(self, batch: Batch) -> Tensor:
        columns, flags = [], []
        for (name, (kind, _)), size in zip(self.parts.items(), self.sizes, strict=True):
            present = batch.presence(name)
            if kind == "features" or name not in batch.inputs:
                values = self._model.encode(batch, name) if name in batch.inputs else present.new_zeros(1, size)
            else:
                values = batch.inputs[name].flatten(1) / (255 if kind == "pixels" else 1)
            flags.append(present[:, None])
            columns.append(values.float() * flags[-1] if self.flags else values.float())
        return torch.cat([*columns, *flags], dim=1) if self.flags else columns[0]

    def batch(self, vectors: Tensor, **fields: Tensor) -> Batch:
        """As the model takes them."""
        *columns, flags = vectors.float().split([*self.sizes, self.flags], dim=1)
        inputs = {
            encoded(name) if kind == "features" else name: (255 * x if kind == "pixels" else x).unflatten(1, shape)
            for (name, (kind, shape)), x in zip(self.parts.items(), columns, strict=True)
        }
        return Batch(inputs, dict(zip(inputs, (flags > 0.5).T, strict=True)) if self.flags else {}, fields)

    def squash(self, outputs: Tensor) -> Tensor:
        """Vectors, from a network's unbounded outputs."""
        parts = [x.sigmoid() if bounded else x for x, bounded in self._split(outputs)]
        return torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]

    def with_modalities(self, vectors: Tensor, modalities: Collection[str]) -> Tensor:
        """With exactly these modalities flagged as present."""
        flags = [vectors.new_full((len(vectors), 1), name in modalities) for name in self.parts]
        return torch.cat([vectors[:, : -self.flags], *flags], dim=1) if self.flags else vectors

    def with_flags_of(self, others: Tensor, vectors: Tensor) -> Tensor:
        return torch.cat([vectors[:, : -self.flags], others[:, -self.flags :]], dim=1) if self.flags else vectors

    def clip_(self, vectors: Tensor) -> Tensor:
        """Pixels and flags are brought back between 0 and 1, in place."""
        for part, bounded in self._split(vectors.detach()):
            if bounded:
                part.clamp_(0, 1)
        return vectors

    def mismatch(self, outputs: Tensor, vectors: Tensor) -> Tensor:
        """−log p(vector | outputs): Bernoulli between 0 and 1, and otherwise Gaussian with a variance of 1."""
        parts = [
            _BernoulliMismatch.apply(x, y) if bounded else (x - y).square() / 2
            for (x, bounded), (y, _) in zip(self._split(outputs), self._split(vectors), strict=True)
        ]
        return torch.stack([part.sum(1) for part in parts]).sum(0)

    def _split(self, vectors: Tensor) -> list[tuple[Tensor, bool]]:
        if not self.flags:
            return [(vectors.float(), any(kind == "pixels" for kind, _ in self.parts.values()))]
        bounded = [*(kind == "pixels" for kind, _ in self.parts.values()), True]
        return list(zip(vectors.float().split([*self.sizes, self.flags], dim=1), bounded, strict=True))


class _BernoulliMismatch(torch.autograd.Function):
    """`binary_cross_entropy_with_logits` for fixed targets. Its own log1p takes a tenth of a VAE's step on a CPU."""

    @staticmethod
    def forward(context: Any, logits: Tensor, targets: Tensor) -> Tensor:
        context.save_for_backward(logits, targets)
        return logits.relu().addcmul_(logits, targets, value=-1).sub_(logits.abs().sigmoid_().log_())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        logits, targets = context.saved_tensors
        return logits.sigmoid().sub_(targets).mul_(gradient), None
