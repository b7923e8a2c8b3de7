"""Detection of a lost terminal, output pipe or parent process. This module imports no torch."""

import errno
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

_POLL_SECONDS = 0.5


def get_stop_signals() -> tuple[signal.Signals, ...]:
    """Return the signals that checkpoint and stop a run. SIGHUP stays ignored under nohup."""
    hangup = () if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else (signal.SIGHUP,)
    return signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, *hangup


class GuardedStream:
    """A text stream that calls `on_closed` and then discards its output, if its pipe or terminal is closed."""

    def __init__(self, stream: TextIO, on_closed: Callable[[], None] = lambda: None) -> None:
        self._stream, self._on_closed = stream, on_closed

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._handle_closed_stream():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._handle_closed_stream():
            self._stream.flush()

    @contextmanager
    def _handle_closed_stream(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO, errno.ECONNRESET):
                raise
            with open(os.devnull, "wb") as null:  # noqa: PTH123
                os.dup2(null.fileno(), self._stream.fileno())
            self._on_closed()


@contextmanager
def treat_closed_output_as_hangup() -> Iterator[None]:
    """Inside the block, a write to a closed stdout or stderr raises SIGHUP rather than an exception."""
    with ExitStack() as stack:
        for stream, redirect in ((sys.stdout, redirect_stdout), (sys.stderr, redirect_stderr)):
            if stream and not isinstance(stream, GuardedStream):
                guarded = GuardedStream(stream, lambda: signal.raise_signal(signal.SIGHUP))
                stack.enter_context(redirect(cast(TextIO, guarded)))
        yield


def watch_parent(parent_pid: int, on_orphaned: Callable[[], object]) -> None:
    """Call `on_orphaned` repeatedly, from a daemon thread, once the process `parent_pid` has exited."""

    def poll_parent() -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            if os.getppid() != parent_pid:
                on_orphaned()

    threading.Thread(target=poll_parent, name="parent watchdog", daemon=True).start()
