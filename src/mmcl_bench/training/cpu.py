"""How the CPU and its allocator are set while a run trains."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # mallopt(3)
_KEEPING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: 2**31 - 1}
_USUAL = {_MMAP_MAX: 2**16, _MMAP_THRESHOLD: 2**25, _TRIM_THRESHOLD: 2**26}  # where glibc's own adjustment ends


@contextmanager
def cpu_settings(threads: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    # Adam's moments and Fisher values sink into the denormal range, where arithmetic is many times slower.
    torch.set_flush_denormal(True)
    torch.set_num_threads(threads or before)
    try:
        with _keeping_freed_memory():
            yield
    finally:
        torch.set_num_threads(before)
        torch.set_flush_denormal(False)


@contextmanager
def _keeping_freed_memory() -> Iterator[None]:
    """glibc hands large tensors back to the system, so each step would fault in all its activations anew."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for setting in _KEEPING.items():
        libc.mallopt(*setting)
    try:
        yield
    finally:
        for setting in _USUAL.items():
            libc.mallopt(*setting)
        libc.malloc_trim(0)
