"""A bounded store of raw samples."""

from functools import partial

import torch
from torch import Tensor, nn

from mmcl_bench.data.batch import Batch, concatenate
from mmcl_bench.data.host_inputs import compute_on_host
from mmcl_bench.data.samples import HeldSamples, Samples


class Memory(nn.Module):
    """The samples are its buffers, so they are checkpointed, moved between devices and counted in the cost."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.capacity = capacity
        self.offered = 0
        self._largest_draw = 0

    def __len__(self) -> int:
        return next((len(tensor) for tensor in self.buffers(recurse=False)), 0)

    @property
    def is_full(self) -> bool:
        """Whether `offer` now only replaces samples."""
        return 0 < len(self) == self.capacity <= self.offered

    @property
    def contents(self) -> Batch:
        return Batch.from_flat(dict(self.named_buffers(recurse=False)))

    @property
    def samples(self) -> Samples:
        return HeldSamples(self.contents)

    def draw(self, count: int) -> Batch:
        """Up to `count` different samples, uniformly."""
        self._largest_draw, contents = max(self._largest_draw, count), self.contents
        return contents.take(compute_on_host(lambda: torch.randperm(len(self))[:count], contents.device))

    def get_draw_size(self) -> int:
        """Return the most samples that a step replays now, which its FLOPs depend on."""
        return min(len(self), self._largest_draw or self.capacity)

    def store(self, batch: Batch) -> None:
        """Replace the contents."""
        if len(batch) > self.capacity:
            raise ValueError(f"{len(batch)} samples do not fit in a memory of {self.capacity}")
        self._buffers.clear()
        for name, tensor in batch.flat().items():
            self.register_buffer(name, tensor.detach().clone())

    def offer(self, batch: Batch) -> None:
        """Reservoir sampling (Vitter, 1985): every sample ever offered is equally likely to be held."""
        if self._buffers.keys() - batch.flat().keys():  # give the batch the modalities that only the memory has
            batch = concatenate([self.contents.map(lambda tensor: tensor[:0]), batch])
        new = batch.flat()
        if self.is_full and self._buffers.keys() == new.keys():
            slots, rows = compute_on_host(partial(self._draw_padded_writes, len(batch)), batch.device)
            for name, tensor in self.named_buffers(recurse=False):
                tensor.index_copy_(0, slots, torch.cat([new[name].detach(), tensor[:1]]).index_select(0, rows))
        elif writes := self._draw_writes(len(batch)):  # still filling, or the batch brings a new modality
            rows = torch.arange(min(self.offered, self.capacity))
            rows[list(writes)] = torch.tensor(list(writes.values())) + len(self)
            self.store(concatenate([self.contents, batch] if self._buffers else [batch]).take(rows))

    def _draw_writes(self, row_count: int) -> dict[int, int]:
        """Count `row_count` more samples as offered, and return the batch row that each changed slot receives."""
        numbers = torch.arange(self.offered, self.offered + row_count)
        self.offered += row_count
        drawn = (torch.rand(row_count, dtype=torch.float64) * (numbers + 1)).long()
        slots = torch.where(numbers < self.capacity, numbers, drawn).tolist()
        # Of several samples that draw one slot the last stays, as if they had come one at a time.
        return {slot: row for row, slot in enumerate(slots) if slot < self.capacity}

    def _draw_padded_writes(self, row_count: int) -> Tensor:
        """Return (2, row_count) slots and rows. Padding repeats a write; row `row_count` is the content of slot 0."""
        writes = list(self._draw_writes(row_count).items()) or [(0, row_count)]
        return torch.tensor(list(zip(*writes, *writes[-1:] * (row_count - len(writes)), strict=True)))

    def get_extra_state(self) -> int:
        return self.offered

    def set_extra_state(self, state: int) -> None:
        self.offered = state
