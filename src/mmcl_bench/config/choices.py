"""The choices in each config group, built in or plugged in."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.metadata import entry_points
from importlib.resources import files
from pathlib import Path

from mmcl_bench.errors import UserError

GROUPS = ("method", "scenario", "dataset", "backbone", "optimizer", "logger", "experiment")
BUILT_IN = Path(str(files("mmcl_bench.conf")))


def installed_plugin_dirs() -> list[Path]:
    """The folders of packages that have an `mmcl_bench.plugins` entry point."""
    return [Path(str(files(entry.module))) for entry in entry_points(group="mmcl_bench.plugins")]


def choices(group: str, plugin_dirs: Iterable[Path] = ()) -> dict[str, Path]:
    """Each choice's YAML file. Hydra would silently ignore the second file of one name, so that is refused."""
    found: dict[str, Path] = {}
    for folder in (BUILT_IN, *plugin_dirs):
        for path in sorted((folder / group).glob("[!_.]*.yaml")):
            if not found.setdefault(path.stem, path).samefile(path):
                raise UserError(f"{path} has the same name as {found[path.stem]}. Rename it.")
    return found


def description(path: Path) -> str:
    """The file's first comment."""
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    return next((line[1:].strip() for line in lines if line.startswith("#") and "@package" not in line), "")


def suggest_name(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean NAME?" for the closest of `known`, or an empty string if none is close."""
    close = get_close_matches(name.lower(), known, n=1, cutoff=0.75)
    return f" Did you mean {close[0]}?" if close else ""
