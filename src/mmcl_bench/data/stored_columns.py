"""The files of one decoded column in a cache entry: `values-NAME`, `hashes-NAME` and perhaps `measurements-NAME`."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from mmcl_bench.data.cache import read_array, read_json, write_array
from mmcl_bench.data.decode import text_array
from mmcl_bench.data.records import Array, Rows
from mmcl_bench.data.table import Column
from mmcl_bench.files import write_atomically
from mmcl_bench.hashing import digest

_MAX_PADDED_DIGEST_CHARACTERS = 2**26


def write_texts(directory: Path, name: str, texts: list[str]) -> str:
    """Write a column of texts, and return its digest. Its hashes ignore letter case and whitespace."""
    values = text_array(texts)
    if values.dtype == object:
        write_atomically(directory / f"values-{name}.json", json.dumps(texts).encode())
    else:
        write_array(directory / f"values-{name}.npy", len(values), [values])
    hashes = hash_items(" ".join(text.casefold().split()).encode(errors="surrogatepass") for text in texts)
    write_array(directory / f"hashes-{name}.npy", len(hashes), [hashes])
    return _compute_text_digest(texts)


def write_arrays(
    directory: Path, name: str, rows: Rows, chunks: Iterable[Array], measurements: Mapping[int, Sequence[float]]
) -> None:
    """Write the decoded items of `rows`. Consuming `chunks` fills `measurements` for some of those rows."""
    write_array(directory / f"values-{name}.npy", len(rows), chunks)
    values = np.asarray(read_array(directory / f"values-{name}.npy"))
    extra_bytes = {row: np.array(numbers, float).tobytes() for row, numbers in measurements.items()}
    hashes = hash_items(
        value.tobytes() + extra_bytes.get(row, b"") for row, value in zip(rows.tolist(), values, strict=True)
    )
    write_array(directory / f"hashes-{name}.npy", len(hashes), [hashes])
    if measurements:
        absent = [np.nan] * len(next(iter(measurements.values())))
        table = np.array([measurements.get(row, absent) for row in rows.tolist()], float)
        write_array(directory / f"measurements-{name}.npy", len(table), [table])


def move_arrays(source: Path, source_name: str, directory: Path, name: str) -> bool:
    """Move a column from another entry, and return whether it was still there."""
    kinds = ["values", "hashes", *["measurements"] * (source / f"measurements-{source_name}.npy").exists()]
    try:
        for kind in reversed(kinds):
            (source / f"{kind}-{source_name}.npy").replace(directory / f"{kind}-{name}.npy")
    except FileNotFoundError:  # another job has replaced the entry
        return False
    return True


def read_measurements(directory: Path, name: str) -> Array | None:
    path = directory / f"measurements-{name}.npy"
    return np.array(read_array(path)) if path.exists() else None


def read_column(directory: Path, name: str, values_digest: str) -> Column:
    path = directory / f"values-{name}.json"
    values = np.array(read_json(path), object) if path.exists() else read_array(path.with_suffix(".npy"))
    measurements = read_measurements(directory, name)
    index, hashes = (np.array(read_array(directory / f"{kind}-{name}.npy")) for kind in ("index", "hashes"))
    return Column(values, index, values_digest, hashes=hashes, measurements=measurements)


def hash_items(items: Iterable[bytes | None]) -> Array:
    """Return a uint64 hash of each item, and 0 for None."""
    digests = (bytes(8) if item is None else hashlib.sha256(item).digest()[:8] for item in items)
    return np.frombuffer(b"".join(digests), "<u8")


def _compute_text_digest(texts: list[str]) -> str:
    """Return the digest of `texts` as a padded .npy file, or as JSON if that is large, however they are stored.

    It is part of the data fingerprint of stored runs.
    """
    width = max(*map(len, texts), 1)
    if len(texts) * width > _MAX_PADDED_DIGEST_CHARACTERS:
        return digest([hashlib.sha256(json.dumps(texts).encode()).hexdigest()])
    header: dict[str, Any] = {"descr": f"<U{width}", "fortran_order": False, "shape": (len(texts),)}
    np.lib.format.write_array_header_1_0(buffer := BytesIO(), header)
    content = hashlib.sha256(buffer.getvalue())
    for text in texts:
        content.update(text.encode("utf-32-le", "surrogatepass").ljust(4 * width, b"\0"))
    return digest([content.hexdigest()])
