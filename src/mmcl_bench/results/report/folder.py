"""Writes the report's folder. It replaces or removes only what an earlier report wrote and nobody has changed."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from mmcl_bench.errors import UserError
from mmcl_bench.files import write_atomically

MANIFEST_NAME = ".mmcl-report"  # a line for each file written: its SHA-256 and its name


def write_folder(out: Path, files: Mapping[str, bytes]) -> None:
    manifest = out / MANIFEST_NAME
    listed = set(manifest.read_text("ascii", "replace").splitlines()) if manifest.exists() else set()
    current = {_entry(name, content) for name, content in files.items()}
    known = listed | current

    def is_ours(name: str) -> bool:
        return (out / name).is_file() and _entry(name, (out / name).read_bytes()) in known

    for name in files:
        if (out / name).exists() and not is_ours(name):
            raise UserError(f"{out / name} was edited, or is not from a report. Move it, or choose another --out.")

    # Old and new files are both listed meanwhile, so that an interrupted report can be repeated.
    out.mkdir(parents=True, exist_ok=True)
    write_atomically(manifest, "\n".join(sorted(known)).encode())
    for name, content in files.items():
        path = out / name
        if not (path.exists() and path.read_bytes() == content):  # each write waits for the disk
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, content)
    for name in {entry.partition("  ")[2] for entry in listed} - set(files):
        if is_ours(name):
            (out / name).unlink()  # it would show stale numbers
    write_atomically(manifest, "\n".join(sorted(current)).encode())


def _entry(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {name}"
