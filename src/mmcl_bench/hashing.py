"""Stable digests, and the seeds derived from them."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path


def digest(*values: object) -> str:
    """SHA-256 of JSON-like values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


def digest_files(files: Iterable[Path]) -> str:
    """SHA-256 of the files' contents, wherever they are kept."""
    contents = []
    for path in files:
        with path.open("rb") as file:
            contents.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digest(sorted(contents))


def derive_seed(seed: int, *purpose: str | int) -> int:
    """An independent seed for each purpose and position, so that no random state has to be carried or saved."""
    return int.from_bytes(hashlib.blake2b(repr((seed, *purpose)).encode(), digest_size=8).digest()) >> 1
