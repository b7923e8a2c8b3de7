"""Noticing every request to stop, also those that a run handles itself."""

import signal
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

from mmcl_bench.errors import RunInterrupted
from mmcl_bench.training.hangup import get_stop_signals, treat_closed_output_as_hangup


class Signals(ExitStack):
    """While open, a stopping signal is only noted.

    A run installs its own handlers, and one that is signalled in its last task simply finishes. Python writes every
    signal to the wake-up socket, whoever handles it, so the sweep learns of that one too.
    """

    _first = 0
    _raising = False

    def __enter__(self) -> Self:
        self._reader, writer = (self.enter_context(end) for end in socket.socketpair())
        for end in (self._reader, writer):
            end.setblocking(False)
        self.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False))
        for number in get_stop_signals():
            self.callback(signal.signal, number, signal.signal(number, self._handle))
        self.enter_context(treat_closed_output_as_hangup())
        return self

    @property
    def received(self) -> int:
        """The first stopping signal so far, or 0."""
        with suppress(BlockingIOError):
            while not self._first:
                number = self._reader.recv(1)[0]
                self._first = number if number in get_stop_signals() else 0
        return self._first

    def check(self) -> None:
        if self.received:
            raise RunInterrupted(self.received)

    @contextmanager
    def interrupting(self) -> Iterator[None]:
        """A signal ends the block at once, except while a run's own handlers are installed."""
        self._raising = True
        try:
            self.check()
            yield
        finally:
            self._raising = False
            self.check()  # library code may have swallowed the exception, or turned it into another

    def _handle(self, number: int, _: object) -> None:
        if self._raising:
            self._raising = False
            raise RunInterrupted(number)
