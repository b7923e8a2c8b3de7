"""The targets of one task's evaluation rows."""

from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
import torch
from torch import Tensor

from mmcl_bench.data.table import Column, Table


def hash_texts(column: Column) -> Tensor:
    """Return a non-negative int64 hash of each row's text, which is comparable across data sets."""
    indices, inverse = np.unique(column.index, return_inverse=True)
    digests = (blake2b(text.encode(), digest_size=8).digest() for text in column.values[indices].tolist())
    return torch.tensor([int.from_bytes(digest) >> 1 for digest in digests], dtype=torch.int64)[inverse]


@dataclass(frozen=True)
class Truth:
    """What a task's predictions are scored against."""

    table: Table

    @property
    def labels(self) -> Tensor:
        return torch.from_numpy(self.table.labels)

    @property
    def images(self) -> Tensor:
        """A number for each row, the same for rows that share an image."""
        return torch.from_numpy(self.table.columns["image"].index)

    @property
    def texts(self) -> Tensor:
        """An id for each row, the same for rows with equal texts."""
        return hash_texts(self.table.columns["text"])

    @property
    def answers(self) -> list[list[str]]:
        column = self.table.answers
        return [column.values[places[places >= 0]].tolist() for places in column.index] if column else []
