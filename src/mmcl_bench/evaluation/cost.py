"""The time, arithmetic and memory that a run has used."""

import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

import torch
from torch import nn

from mmcl_bench import ranks
from mmcl_bench.evaluation import peak_memory
from mmcl_bench.evaluation.flops import FlopCounter
from mmcl_bench.evaluation.kept import kept_bytes
from mmcl_bench.results.record import Cost


class CostMeter:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.cost = Cost()
        self.step_flops: dict[str, int] = {}
        self.reread_bytes = 0  # of earlier tasks' data that a method reads again
        self._stage: str | None = None
        self._since = 0.0
        peak_memory.start_run(device.type != "cpu")
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(device)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        """Add the time inside to `stage`, and to no enclosing stage."""
        self._book_time()
        outer, self._stage, self._since = self._stage, stage, time.perf_counter()
        try:
            yield
        finally:
            self._book_time()
            self._stage = outer

    @contextmanager
    def counting(self, enabled: bool = True) -> Iterator[None]:
        counter = FlopCounter()
        with counter if enabled else nullcontext():
            yield
        self.cost.flops += counter.total * ranks.count()

    @contextmanager
    def step(self, *kind: Hashable) -> Iterator[None]:
        """Counting slows a step, so only the first of each kind is counted, and stands for the rest."""
        key, before = repr(kind), self.cost.flops
        if key in self.step_flops:
            yield
            self.cost.flops += self.step_flops[key]
        else:
            with self.counting():
                yield
            self.step_flops[key] = self.cost.flops - before
        self.cost.steps += 1

    def read(self, model: nn.Module, methods: Sequence[nn.Module]) -> Cost:
        self._book_time()
        cost = self.cost
        cost.peak_memory_bytes = max(cost.peak_memory_bytes, peak_memory.peak_bytes())
        if self.device.type == "cuda":
            cost.peak_device_memory_bytes = max(
                cost.peak_device_memory_bytes or 0, torch.cuda.max_memory_allocated(self.device)
            )
        trainable = {p for module in (model, *methods) for p in module.parameters() if p.requires_grad}
        cost.trainable_parameters = sum(map(torch.numel, trainable))
        cost.total_parameters = sum(map(torch.numel, trainable | set(model.parameters())))
        cost.kept_bytes = kept_bytes(methods, model) + self.reread_bytes
        return cost.model_copy(deep=True)

    def _book_time(self) -> None:
        if self._stage:
            if self.device.type == "cuda":
                torch.cuda.synchronize(self.device)
            now = time.perf_counter()
            self.cost.seconds[self._stage] = self.cost.seconds.get(self._stage, 0) + now - self._since
            self._since = now
