"""Checksums of a cache entry's .npy and .json files, verified on every cache hit at a bounded cost for each file."""

import json
import zlib
from contextlib import suppress
from pathlib import Path

from mmcl_bench.files import write_atomically

_MANIFEST_NAME = ".checksums"
_BLOCK_BYTES, _SAMPLED_BLOCK_COUNT = 2**14, 64


def write_checksums(directory: Path) -> None:
    """Write the manifest that `is_intact` verifies."""
    manifest = {
        path.name: {
            "size": path.stat().st_size,
            "mtime_ns": path.stat().st_mtime_ns,
            "sampled": _compute_sampled_checksum(path),
            "full": _compute_full_checksum(path),
        }
        for path in directory.iterdir()
        if path.suffix in (".npy", ".json") and path.is_file()
    }
    write_atomically(directory / _MANIFEST_NAME, json.dumps(manifest).encode())


def is_intact(directory: Path) -> bool:
    """Return whether `directory` exists and its files match its manifest.

    A file with a new modification time is read in full. Otherwise up to 1 MiB of it is, in evenly spaced blocks, which
    detects the extents that a crash or a failing disk leaves zeroed.
    """
    manifest_path = directory / _MANIFEST_NAME
    if not manifest_path.exists():  # a download needs no manifest, and may not be repeatable
        return directory.is_dir() and any(directory.iterdir()) and not any(directory.glob("*.npy"))
    try:
        manifest, has_new_times = json.loads(manifest_path.read_bytes()), False
        for name, expected in manifest.items():
            path = directory / name
            stat = path.stat()
            if stat.st_size != expected["size"] or _compute_sampled_checksum(path) != expected["sampled"]:
                return False
            if stat.st_mtime_ns != expected["mtime_ns"]:
                if _compute_full_checksum(path) != expected["full"]:
                    return False
                expected["mtime_ns"], has_new_times = stat.st_mtime_ns, True
    except (OSError, ValueError):
        return False
    if has_new_times:  # a copied cache is read in full only once
        with suppress(OSError):  # it may be read-only
            write_atomically(manifest_path, json.dumps(manifest).encode())
    return True


def _compute_sampled_checksum(path: Path) -> int:
    last_offset, checksum = max(path.stat().st_size - _BLOCK_BYTES, 0), 0
    stride = max(last_offset // (_SAMPLED_BLOCK_COUNT - 1), _BLOCK_BYTES)
    with path.open("rb", buffering=0) as file:
        for offset in (*range(0, last_offset, stride), last_offset):
            file.seek(offset)
            checksum = zlib.crc32(file.read(_BLOCK_BYTES), checksum)
    return checksum


def _compute_full_checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb", buffering=0) as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum
