"""Sets of raw samples that hand out batches: all that a method sees of the data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from mmcl_bench.data.batch import Batch, concatenate
from mmcl_bench.errors import UserError


class LeakError(UserError):
    """A method read a task's data after that task had ended."""


class Samples(ABC):
    held = True  # some are tensors on the run's device, not rows of the data set

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, positions: Tensor) -> Batch:
        """A copy of these samples, unaugmented, on the run's device. `positions` is on the CPU."""

    @property
    @abstractmethod
    def labels(self) -> Tensor:
        """Each sample's class, on the CPU."""

    def chunks(self, size: int, positions: Tensor | None = None) -> Iterator[Batch]:
        """Every sample once and in order, or only those at `positions`."""
        positions = torch.arange(len(self)) if positions is None else positions
        return (self.take(positions[start : start + size]) for start in range(0, len(positions), size))

    def subset(self, positions: Tensor) -> "Samples":
        """The samples at these positions, which may repeat."""
        chosen = LentSamples(lambda rows: self.take(positions[rows]), self.labels[positions])
        chosen.held = self.held
        return chosen

    def __add__(self, other: "Samples") -> "Samples":
        return _Union(self, other)


class LentSamples(Samples):
    """Rows of the data set, readable until the loop takes them back."""

    held = False

    def __init__(self, gather: Callable[[Tensor], Batch] | None, labels: Tensor) -> None:
        self._gather = gather
        self._labels = labels

    def __len__(self) -> int:
        return len(self._labels)

    def take(self, positions: Tensor) -> Batch:
        if self._gather is None:
            raise LeakError(
                "The method read an earlier task's data. Keep old samples in a Memory, where they are counted."
            )
        return self._gather(positions)

    @property
    def labels(self) -> Tensor:
        return self._labels

    def take_back(self) -> None:
        self._gather = None


class HeldSamples(Samples):
    def __init__(self, batch: Batch) -> None:
        self._batch = batch

    def __len__(self) -> int:
        return len(self._batch)

    def take(self, positions: Tensor) -> Batch:
        return self._batch.take(positions)

    @property
    def labels(self) -> Tensor:
        return self._batch.label.cpu()


class _Union(Samples):
    def __init__(self, first: Samples, second: Samples) -> None:
        self._first, self._second = first, second

    def __len__(self) -> int:
        return len(self._first) + len(self._second)

    def take(self, positions: Tensor) -> Batch:
        in_second = positions >= len(self._first)
        parts = [(self._first, positions[~in_second]), (self._second, positions[in_second] - len(self._first))]
        batch = concatenate([samples.take(rows) for samples, rows in parts if len(rows)])
        return batch.take(in_second.argsort(stable=True).argsort())

    @property
    def labels(self) -> Tensor:
        return torch.cat([self._first.labels, self._second.labels])
