"""Signals ask the run to stop at the next point where it can be saved."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from mmcl_bench import ranks
from mmcl_bench.errors import RunInterrupted
from mmcl_bench.training.hangup import get_stop_signals, treat_closed_output_as_hangup

GRACE_SECONDS = 60


class StopRequest:
    """If no such point comes within the grace time, or on a second Ctrl-C, the run stops where it is."""

    signal_number = 0
    nothing_unsaved = False  # then there is no reason to wait

    @contextmanager
    def listening(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():  # only the main thread can handle signals
            yield
            return
        before = {number: signal.getsignal(number) for number in (*get_stop_signals(), signal.SIGALRM)}
        self.install()
        try:
            with treat_closed_output_as_hangup():
                yield
        finally:
            self.cancel_deadline()
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)

    def install(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in get_stop_signals():
                signal.signal(number, self._handle)

    def stop_at_once(self) -> None:
        """Until the next step: encoding data can take minutes, and loses no training. Ranks must stop together."""
        self.nothing_unsaved = ranks.count() == 1

    def cancel_deadline(self) -> None:
        if self.signal_number:
            signal.alarm(0)

    def _handle(self, number: int, _: FrameType | None) -> None:
        if not self.signal_number:
            self.signal_number = number
            if self.nothing_unsaved:
                raise RunInterrupted(number)
            if number == signal.SIGINT and os.isatty(2):
                os.write(2, b"\nSaving a checkpoint. Press Ctrl-C again to stop without one.\n")
            signal.signal(signal.SIGALRM, self._handle)
            signal.alarm(GRACE_SECONDS)
        elif number in (signal.SIGINT, signal.SIGALRM):
            raise RunInterrupted(self.signal_number)
