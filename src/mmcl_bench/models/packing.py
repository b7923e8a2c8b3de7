"""An item and its frozen features as one row of bytes, so that batches and memories carry both as they would one."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mmcl_bench.data.records import Array


@dataclass(frozen=True)
class Packing:
    item_shape: tuple[int, ...]
    item_type: torch.dtype
    feature_bytes: int

    @staticmethod
    def of(items: Array, width: int) -> "Packing":
        return Packing(items.shape[1:], torch.from_numpy(items).dtype, width * torch.float32.itemsize)

    def pack(self, features: Array, items: Array) -> Array:
        parts = (np.ascontiguousarray(part).reshape(len(part), -1).view(np.uint8) for part in (features, items))
        return np.concatenate(list(parts), axis=1)

    def holds(self, inputs: Tensor) -> bool:
        """Images are bytes too, but never flat."""
        return inputs.ndim == 2 and inputs.dtype == torch.uint8

    def features(self, rows: Tensor) -> Tensor:
        return _as_type(rows[:, : self.feature_bytes], torch.float32)

    def items(self, rows: Tensor) -> Tensor:
        shape = (-1, *self.item_shape[1:])  # token rows of a probe or of class prompts may have another width
        return _as_type(rows[:, self.feature_bytes :], self.item_type).unflatten(1, shape)


def _as_type(rows: Tensor, dtype: torch.dtype) -> Tensor:
    return rows.clone(memory_format=torch.contiguous_format).view(dtype)  # a copy is aligned; a slice may not be
