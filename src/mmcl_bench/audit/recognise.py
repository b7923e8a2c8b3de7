"""Recognising training samples in whatever a method has kept."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

from mmcl_bench.data.batch import Batch, concatenate

_SAME_DIRECTION = 1 - 1e-6
_FEWEST_VALUES = 8  # shorter vectors point the same way by chance


def count_exact(rows: Tensor, raw: Tensor) -> int:
    return int(_equal(rows, raw).any(1).sum()) if rows.shape[1:] == raw.shape[1:] else 0


def _equal(rows: Tensor, raw: Tensor) -> Tensor:
    """For each pair of a row and a raw row, whether they are the same."""
    return torch.cdist(rows.reshape(len(rows), -1).double(), raw.reshape(len(raw), -1).double(), p=torch.inf) == 0


def count_samples(kept: Iterable[Tensor], data: Batch) -> int:
    """How many samples the tensors hold, even reshaped or rescaled."""
    kept = list(kept)
    counts = [0]
    for inputs in data.inputs.values():
        size = inputs[0].numel()
        if size >= _FEWEST_VALUES:
            raw = _directions(inputs.flatten(1))
            candidates = [tensor.reshape(-1, size) for tensor in kept if tensor.numel() and tensor.numel() % size == 0]
            counts.append(sum(int((_directions(rows) @ raw.T > _SAME_DIRECTION).any(1).sum()) for rows in candidates))
    return max(counts)


def _directions(rows: Tensor) -> Tensor:
    return F.normalize(rows.double() - rows.double().mean(1, keepdim=True))


def count_altered(memory: Batch, data: Batch) -> int:
    """How many of a memory's samples are not a training sample with its own label and all its own modalities."""
    both = concatenate([memory, data])
    matches = torch.ones(len(memory), len(data), dtype=torch.bool, device=data.device)
    for column in (*both.inputs.values(), *([both.label] if "label" in memory.fields else [])):
        matches &= _equal(column[: len(memory)], column[len(memory) :])
    return int((~matches.any(1)).sum())
