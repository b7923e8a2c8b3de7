"""Which samples each step trains on, and at what learning rate. Both depend only on the step's position."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import torch
from torch import Tensor

from mmcl_bench.config.settings import TrainSettings
from mmcl_bench.data.batch import Batch
from mmcl_bench.data.transfer import keep_batches_on_host
from mmcl_bench.hashing import derive_seed
from mmcl_bench.methods.base import Phase


class Schedule:
    """Shuffled passes over a phase's samples. A pass ends in a short batch, so no sample is left out."""

    def __init__(self, phase: Phase, train: TrainSettings, seed: int, first_step: int) -> None:
        self.samples, self.train, self.seed, self.first_step = phase.samples, train, seed, first_step
        full, rest = divmod(len(self.samples), train.batch_size)
        # One sample alone would break BatchNorm, so it joins the batch before it.
        self.steps_per_pass = max(full + (rest > 1), 1)
        min_epochs = -(-(train.min_steps or 1) // self.steps_per_pass)
        task_length = train.steps or max(train.epochs or 1, min_epochs) * self.steps_per_pass
        self.total = max(round(phase.length * task_length), phase.min_steps, 1)
        self._orders: dict[int, Tensor] = {}

    def __len__(self) -> int:
        """The steps still to take."""
        return self.total - self.first_step

    def __getitem__(self, remaining_index: int) -> Batch:
        return self.samples.take(self.positions(self.first_step + remaining_index))

    def positions(self, step: int) -> Tensor:
        epoch, number = divmod(step, self.steps_per_pass)
        if epoch not in self._orders:
            # The loader may be a pass ahead of the step.
            self._orders = {last: order for last, order in self._orders.items() if last == epoch - 1}
            generator = torch.Generator().manual_seed(derive_seed(self.seed, epoch))
            self._orders[epoch] = torch.randperm(len(self.samples), generator=generator)
        start = number * self.train.batch_size
        end = None if number == self.steps_per_pass - 1 else start + self.train.batch_size
        return self._orders[epoch][start:end]

    def __iter__(self) -> Iterator[Batch]:
        return map(self.__getitem__, range(len(self)))

    def loader(self, workers: int) -> Iterable[Batch]:
        return _PrefetchLoader(self, workers) if workers else self

    def learning_rate_factor(self, step: int) -> float:
        return (1 + math.cos(math.pi * step / self.total)) / 2 if self.train.schedule == "cosine" else 1


@dataclass
class _PrefetchLoader:
    """Gathers batches ahead in threads. Gathering releases the GIL, and threads share the memory-mapped arrays."""

    schedule: Schedule
    worker_count: int

    def __len__(self) -> int:
        return len(self.schedule)

    def __iter__(self) -> Iterator[Batch]:
        schedule = self.schedule
        pending: deque[Future[Batch]] = deque()
        with ThreadPoolExecutor(self.worker_count, initializer=keep_batches_on_host.set, initargs=(True,)) as pool:
            for step in range(schedule.first_step, schedule.total):
                pending.append(pool.submit(schedule.samples.take, schedule.positions(step)))
                if len(pending) > 2 * self.worker_count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
