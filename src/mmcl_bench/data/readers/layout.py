"""Locating a data set's files, and naming the file in parse errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmcl_bench.errors import UserError

IMAGE = "*.[jp][pn]*g"  # .jpg, .jpeg or .png


def find_files(directory: Path, pattern: str, depth: int = 3) -> list[Path]:
    """Return the shallowest case-insensitive matches of `pattern`, without hidden files.

    Up to `depth` levels are searched, because archives unpack into directories of their own.
    """
    for level in range(depth):
        paths = directory.glob("*/" * level + pattern, case_sensitive=False)
        if matches := sorted(
            path
            for path in paths
            if not any(part.startswith((".", "~$", "__MACOSX")) for part in path.relative_to(directory).parts)
        ):
            return matches
    return []


def require_files(directory: Path, pattern: str) -> list[Path]:
    """Return `find_files(directory, pattern)`, and raise UserError if it is empty."""
    if not (matches := find_files(directory, pattern)):
        raise UserError(f"{directory} has no {pattern}. Set dataset.path to the directory of the unpacked data set.")
    return matches


@contextmanager
def report_parse_errors(path: Path) -> Iterator[None]:
    """Convert any exception to a UserError that names `path`."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # gzip, pickle, Arrow and NumPy each have their own exception types
        raise UserError(
            f"{path} is damaged or not in the expected format ({error}). Download or save it again."
        ) from error
