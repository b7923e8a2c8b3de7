"""Allocation of prepared inputs."""

from tempfile import TemporaryFile

import numpy as np

from mmcl_bench.data.records import Array

_MAX_RESIDENT_BYTES = 2**28


def allocate_float32(shape: tuple[int, ...]) -> Array:
    """Return an uninitialized array. A large one is mapped from an anonymous file, so that it can be paged out."""
    if 4 * np.prod(shape) <= _MAX_RESIDENT_BYTES:
        return np.empty(shape, np.float32)
    with TemporaryFile() as file:
        return np.memmap(file, np.float32, "w+", shape=shape)
