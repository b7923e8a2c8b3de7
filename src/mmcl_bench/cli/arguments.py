"""The command line of every command that takes overrides."""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple

from mmcl_bench.cli.help import help_text
from mmcl_bench.config.compose import as_typed
from mmcl_bench.errors import UserError
from mmcl_bench.sweeps.grid import Grid


class Arguments(NamedTuple):
    overrides: list[str]
    config_dir: Path | None
    others: list[str]

    def refuse_others(self) -> None:
        """-m is allowed where it is implied, so that a sweep's arguments can be pasted."""
        if unknown := [argument for argument in self.others if argument not in ("-m", "--multirun")]:
            raise UserError(f"Cannot read {unknown[0]!r}. Write key=value, or see --help.")
        if any(override.lstrip("+").lower().startswith("dry_run=") for override in self.overrides):
            raise UserError("Only mmcl-run takes dry_run.")


def read_arguments(usage: str) -> Arguments:
    """With --help, print it and exit."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("-cd", "--config-dir", type=Path)
    flags, rest = parser.parse_known_args()
    others = [argument for argument in rest if "=" not in argument or argument.startswith("-")]
    overrides = [as_typed(argument) for argument in rest if argument not in others]
    if flags.config_dir and not flags.config_dir.is_dir():
        raise UserError(f"--config-dir {flags.config_dir} is not a folder.")
    if flags.help:
        grid = Grid.of([override for override in overrides if not override.startswith("tune.")], flags.config_dir)
        firsts = [f"{key}={grid.values(key)[0]}" for key, sweep in grid.swept.items() if sweep.is_discrete_sweep()]
        print(help_text(usage, grid.get_overrides(firsts), flags.config_dir))
        sys.exit(0)
    return Arguments(overrides, flags.config_dir, others)
