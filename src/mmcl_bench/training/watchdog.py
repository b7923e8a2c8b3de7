"""Ending a distributed run when one of its ranks dies.

NCCL does not notice a dead peer: a collective blocks until its timeout, and Python cannot interrupt it. So each rank
keeps a TCP connection to rank 0, which the operating system closes however the process dies.
"""

import os
import select
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NoReturn

from mmcl_bench import ranks
from mmcl_bench.errors import UserError

_POLL_SECONDS = 0.2
_CONNECT_SECONDS = 60
_UNWIND_SECONDS = 10  # for an error that all ranks share, or that the backend raises, to end this rank normally
_SUCCESS = b"\0"


@contextmanager
def watch_children(children: Sequence[subprocess.Popen[bytes]]) -> Iterator[None]:
    """Exit this process if one of `children` exits during the block, which waits for them to join the group."""

    def poll_children(done: threading.Event) -> None:
        while not done.wait(_POLL_SECONDS):
            for rank, child in enumerate(children, start=1):
                if child.poll() is not None and not done.wait(_POLL_SECONDS):
                    _exit_process(f"Rank {rank} exited with status {child.returncode} before training began.")

    with _run_thread(poll_children):
        yield


@contextmanager
def watch_ranks(before_exit: Callable[[UserError], None]) -> Iterator[None]:
    """End the block if another rank leaves it by an exception or dies. All ranks must enter it.

    If the block is stuck in a collective, `before_exit` is called from another thread, and the process exits.
    """
    if ranks.count() == 1:
        yield
        return
    failures: list[UserError] = []
    has_failed = threading.Event()

    def poll_peers(done: threading.Event) -> None:
        running = dict(peers)
        while running and not done.is_set():
            for connection in select.select(list(running), [], [], _POLL_SECONDS)[0]:
                rank, reason = running.pop(connection), b""
                with suppress(ConnectionError):
                    reason = connection.recv(4096)
                if reason != _SUCCESS:
                    cause = reason.decode(errors="replace") or "its process died, perhaps for lack of memory"
                    failures.append(UserError(f"Rank {rank} stopped: {cause}. Repeat the command to resume."))
                    has_failed.set()
                    if not done.wait(_UNWIND_SECONDS):
                        before_exit(failures[0])
                        _exit_process(str(failures[0]))
                    return

    with ExitStack() as stack:
        peers = _connect_peers(stack)
        stack.enter_context(_run_thread(poll_peers))
        try:
            yield
        except BaseException as error:
            _notify_peers(peers, repr(error).encode(errors="replace"))
            # gloo raises a RuntimeError that names only an address.
            if isinstance(error, RuntimeError) and has_failed.wait(1) and repr(error) not in str(failures[0]):
                raise failures[0] from error
            raise
        _notify_peers(peers, _SUCCESS)


def _connect_peers(stack: ExitStack) -> dict[socket.socket, int]:
    """Return the rank behind each connection: every other rank on rank 0, and rank 0 on the others."""
    host = os.environ["MASTER_ADDR"]
    if ranks.index() > 0:
        connection = stack.enter_context(socket.create_connection((host, ranks.gather(0)[0]), _CONNECT_SECONDS))
        connection.sendall(ranks.index().to_bytes(4))
        return {connection: 0}
    # A host's own name may resolve to loopback on that host alone, so only a single-node run binds to it.
    is_local = host in ("127.0.0.1", "localhost")
    dual_stack = not is_local and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if dual_stack else socket.AF_INET
    address = ("127.0.0.1" if is_local else "", 0)
    with socket.create_server(address, family=family, backlog=ranks.count(), dualstack_ipv6=dual_stack) as server:
        server.settimeout(_CONNECT_SECONDS)
        ranks.gather(server.getsockname()[1])
        connections = [stack.enter_context(server.accept()[0]) for _ in range(1, ranks.count())]
    return {connection: int.from_bytes(connection.recv(4, socket.MSG_WAITALL)) for connection in connections}


def _notify_peers(peers: dict[socket.socket, int], message: bytes) -> None:
    for connection in peers:
        with suppress(OSError):
            connection.sendall(message[:4096])


@contextmanager
def _run_thread(target: Callable[[threading.Event], None]) -> Iterator[None]:
    done = threading.Event()
    thread = threading.Thread(target=target, args=(done,), name="rank watchdog", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _exit_process(message: str) -> NoReturn:
    with suppress(OSError):
        print(f"error: {message}", file=sys.stderr, flush=True)
    os._exit(1)
