"""The on-disk cache: folders that appear whole or not at all, holding memory-mapped arrays."""

import json
import os
import shutil
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from mmcl_bench.data.checksums import is_intact, write_checksums
from mmcl_bench.data.records import Array
from mmcl_bench.data.walk import files_under
from mmcl_bench.errors import UserError

Stamp = tuple[str, int, int, int]

_MOST_WRITABLE_BYTES = 2**28


class DamagedCacheError(UserError):
    """A file of a verified entry could not be read, as when another job has just replaced the entry."""


def cached_folder(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Return `folder`. If it is missing or fails its checksums, call `fill` on an empty directory under a file lock."""
    if is_intact(folder):
        return folder
    partial = folder.with_name(f"{folder.name}.partial")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f"{folder.name}.lock")):
            if not is_intact(folder):
                for directory in (folder, partial):
                    shutil.rmtree(directory, ignore_errors=True)
                partial.mkdir()
                try:
                    fill(partial)
                    write_checksums(partial)
                    partial.rename(folder)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
    except OSError as error:
        raise UserError(f"Cannot fill the cache in {folder.parent}: {error}. Free space or set cache_dir.") from error
    return folder


def write_array(path: Path, length: int, chunks: Iterable[Array]) -> None:
    """Write chunks of rows as one .npy file, holding only one in memory."""
    with path.open("wb") as file:
        for chunk in chunks:
            if file.tell() == 0:
                header = {"descr": chunk.dtype.str, "fortran_order": False, "shape": (length, *chunk.shape[1:])}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(chunk.tobytes())
        file.flush()
        os.fsync(file.fileno())


def read_array(path: Path) -> Array:
    try:
        # torch prefers writable arrays, but the system counts a copy-on-write map as memory, and refuses a large one.
        if path.stat().st_size <= _MOST_WRITABLE_BYTES:
            return np.load(path, mmap_mode="c")
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise DamagedCacheError(f"Cannot read the cache ({error}). Delete {path.parent} and run again.") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise DamagedCacheError(f"Cannot read the cache ({error}). Delete {path.parent} and run again.") from error


def file_stamps(path: Path, skipped: Collection[Path] = ()) -> Iterator[Stamp]:
    """What changes when any file under `path` does, without opening one."""
    if not path.is_dir():
        return iter([stamp(str(path))])
    return (stamp(file.path) for _, files in files_under(path, skipped) for file in files)


def stamp(file: str) -> Stamp:
    try:
        stat = os.stat(file)  # noqa: PTH116  (pathlib triples the time for 100,000 files)
    except OSError:
        return file, -1, 0, 0
    return file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
