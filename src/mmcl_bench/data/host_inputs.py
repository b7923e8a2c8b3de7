"""Host-side work inside a training step, in a form that a CUDA graph's replay can repeat.

Random draws stay on the CPU, so that every device trains on the same numbers. A graph cannot contain them: it reads
each from a static device tensor, which `HostProgram.run` fills before the replay.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

from mmcl_bench.data.transfer import sent

HostFunction = Callable[[], Tensor | None]


class HostProgram:
    """The host calls of one step, in order, each with the device tensor that receives its result."""

    def __init__(self) -> None:
        self.is_running = False
        self._calls: list[tuple[HostFunction, Tensor | None]] = []
        self._recorded_buffers: Iterator[Tensor | None] | None = None

    @contextmanager
    def record(self) -> Iterator[None]:
        """Execute the host calls made inside, and allocate a buffer for each."""
        token = _active_program.set(self)
        try:
            yield
        finally:
            _active_program.reset(token)

    @contextmanager
    def rebind(self) -> Iterator[None]:
        """Store the host calls made inside without executing them, and give them the recorded buffers.

        A buffer allocated during capture could share memory with an earlier intermediate of the same graph.
        """
        buffers = [buffer for _, buffer in self._calls]
        self._calls, self._recorded_buffers = [], iter(buffers)
        with self.record():
            yield
        if len(self._calls) != len(buffers):
            raise RuntimeError(f"The step made {len(self._calls)} host calls in capture and {len(buffers)} before it.")

    def run(self) -> None:
        for function, buffer in self._calls:
            values = function()
            if buffer is not None and values is not None:
                # A pinned source makes the copy asynchronous at any size.
                buffer.copy_(values.pin_memory() if buffer.is_cuda else values, non_blocking=True)

    def add_call(self, function: HostFunction, device: torch.device | None) -> Tensor | None:
        if self._recorded_buffers is not None:
            buffer = next(self._recorded_buffers, None)
        else:
            self.is_running = True
            values = function()
            buffer = None if values is None or device is None else sent(values, device)
            self.is_running = False
        self._calls.append((function, buffer))
        return buffer


_active_program: ContextVar[HostProgram | None] = ContextVar("active_program", default=None)


def compute_on_host(function: Callable[[], Tensor], device: torch.device) -> Tensor:
    """Return `function()`, a CPU tensor, on `device`. When a step is replayed, `function` is called again.

    Args:
        function: Returns the same shape in every step of one `Method.step_kind`. It must not read device tensors.
        device: Where the result is needed. Do not change the result in place.
    """
    program = _active_program.get()
    buffer = None if program is None else program.add_call(function, device)
    return sent(function(), device) if buffer is None else buffer


def run_on_host(action: Callable[[], None]) -> None:
    """Call `action`, now and whenever the step is replayed."""
    if program := _active_program.get():
        program.add_call(action, None)
    else:
        action()
