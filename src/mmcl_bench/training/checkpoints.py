"""A run's checkpoint files: tensors and plain values only, written atomically, and checked when read."""

import pickle
import zipfile
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

import torch

from mmcl_bench.errors import UserError
from mmcl_bench.files import write_atomically
from mmcl_bench.results.migrations import migrate_checkpoint

FORMAT_VERSION = 2
Checkpoint = dict[str, Any]


class Checkpoints:
    def __init__(self, run_dir: Path) -> None:
        self.folder = run_dir / "checkpoints"

    def paths(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.folder.glob("task*-phase*-step*.pt"))

    def save(self, checkpoint: Checkpoint) -> None:
        """Keep it, the one before it, and the last that ends a task."""
        task, phase, step = checkpoint["position"]
        path = self.folder / f"task{task:04}-phase{phase:02}-step{step:09}.pt"
        content = BytesIO()
        torch.save({"format_version": FORMAT_VERSION, **checkpoint}, content)
        self.folder.mkdir(exist_ok=True)
        write_atomically(path, content.getbuffer())
        earlier = [other for other in self.paths() if other <= path]
        self.keep_only([*earlier[-2:], *[other for other in earlier if ends_task(other)][-1:]])

    def keep_only(self, kept: list[Path]) -> None:
        for path in {*self.paths(), *self.folder.glob(".task*.partial")} - set(kept):
            path.unlink()

    def latest(self, say: Callable[[str], None]) -> Checkpoint | None:
        """The newest that is whole."""
        for path in reversed(self.paths()):
            try:
                return read_checkpoint(path)
            except DamagedCheckpoint as error:
                fallback = "the start of the run" if path == self.paths()[0] else "the one before it"
                say(f"{error} Falling back to {fallback}.")
        return None


class DamagedCheckpoint(UserError):
    pass


def ends_task(path: Path) -> bool:
    return path.stem.endswith("-phase00-step000000000")


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        with zipfile.ZipFile(path) as archive:  # torch.load does not look at the checksums that torch.save wrote
            if archive.testzip() is not None:
                raise zipfile.BadZipFile
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        version = checkpoint["format_version"]
    except pickle.UnpicklingError as error:
        raise UserError(
            f"{path} holds more than tensors and plain values, so it is not loaded. A method's get_extra_state must "
            "return only those. Fix it and use a new run_dir."
        ) from error
    except PermissionError:
        raise
    except Exception as error:  # a flipped byte can surface as almost any error
        raise DamagedCheckpoint(f"The checkpoint {path} is damaged.") from error
    if version not in range(1, FORMAT_VERSION + 1):
        raise UserError(f"{path} has format {version}, from a later release. Upgrade mmcl-bench.")
    migrate_checkpoint(checkpoint)
    return checkpoint
