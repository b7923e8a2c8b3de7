"""usage: mmcl-run [key=value ...] [--config-dir DIR] [-m]

Trains a model task by task and scores it on every task after each. Repeating a command resumes or skips its run.

  mmcl-run method=ewc scenario=cil
  mmcl-run method=er +method@addon=ewc addon.strength=100     two methods at once
  mmcl-run -m method=ewc,lwf,er seed=0,1,2                    a sweep
  mmcl-run -m seed=0,1,2 hydra/launcher=joblib                in parallel; or slurm, on a cluster
  mmcl-run dataset=folder dataset.path=DIR dry_run=true       show how your own data is read; or dataset=table
  mmcl-run method=mine --config-dir my_plugins                your own method, data set or backbone
  mmcl-run method=er --help                                   the keys of other choices, and where each value is set
  mmcl-run --hydra-help                                       Hydra's own flags
"""

import os
import re
from pathlib import Path

from hydra._internal.hydra import Hydra
from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import RunMode
from omegaconf import DictConfig, open_dict

from hydra_plugins.mmcl_bench_sweeps.sweeper import ResumingSweeper
from mmcl_bench.cli.arguments import read_arguments
from mmcl_bench.cli.job import run_and_show
from mmcl_bench.cli.process import exit_with
from mmcl_bench.config.compose import build_settings, explained, override_key
from mmcl_bench.config.loader import CONFIG_NAME, RecipeLoader
from mmcl_bench.errors import UserError

_CONFIG_DIR_FLAG = re.compile(r"\s(?:--config-dir|-cd)(?:=|\s+)(\S*)")


def main() -> None:
    exit_with(_command)


def _command() -> int:
    """Dispatch as `hydra.main` does, which cannot be given another config loader."""
    overrides, config_dir, others = read_arguments(__doc__)
    parser = get_args_parser()
    flags = parser.parse_args(others)
    if flags.overrides:
        raise UserError(f"Cannot read {flags.overrides[0]!r}. Write key=value, or see --help.")
    if flags.config_path or flags.experimental_rerun or (flags.config_name and flags.multirun):
        raise UserError(
            "mmcl-run supports neither --config-path, --experimental-rerun, nor --config-name in a sweep. "
            "Put your settings in DIR/experiment/NAME.yaml, and pass experiment=NAME --config-dir DIR."
        )
    config_name = flags.config_name or CONFIG_NAME
    if flags.shell_completion:
        _complete_command_line(config_name, overrides)
        return 0
    Plugins.instance().register(ResumingSweeper)  # Hydra's own scan does not see into an editable install
    app = Hydra("mmcl", RecipeLoader(config_dir))
    settings = None
    with explained(overrides, config_dir):
        if flags.hydra_help:
            app.hydra_help(config_name, parser, flags)
        elif flags.cfg:
            app.show_cfg(config_name, overrides, flags.cfg, flags.package, flags.resolve)
        elif flags.info:
            app.show_info(flags.info, config_name, overrides)
        # Without -m Hydra would ignore a launcher, and train on a cluster's login node.
        elif (
            flags.multirun
            or "hydra/launcher" in map(override_key, overrides)
            or app.get_mode(config_name, overrides) is RunMode.MULTIRUN
        ):
            app.multirun(config_name, _run_job, [*overrides, "hydra.mode=MULTIRUN"])
        else:
            settings = build_settings(_compose_single_run(app, config_name, overrides))
    if settings:  # it starts after Hydra returns, or Hydra would print a line of its own before any error
        run_and_show(settings)
    return 0


def _compose_single_run(app: Hydra, config_name: str, overrides: list[str]) -> DictConfig:
    try:
        return app.run(config_name, _attach_hydra_node, overrides).return_value
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        # Hydra creates hydra.run.dir before it calls the task function.
        raise UserError(f"Cannot access {error.filename}: {error.strerror}. Check hydra.run.dir.") from error


def _attach_hydra_node(config: DictConfig) -> DictConfig:
    """Restore the `hydra` node that Hydra removes from a job's config, so that `${hydra.job.num}` resolves."""
    with open_dict(config):
        config.hydra = HydraConfig.get()
    return config


def _run_job(config: DictConfig) -> None:
    """Run one job of a third-party sweeper."""
    run_and_show(build_settings(_attach_hydra_node(config)))


def _complete_command_line(config_name: str, overrides: list[str]) -> None:
    """Answer `--shell-completion`. The shell passes the line being typed, with its --config-dir, in COMP_LINE."""
    line, config_dir = os.environ.get("COMP_LINE", ""), None
    if flag := _CONFIG_DIR_FLAG.search(line):
        config_dir = Path(os.path.expandvars(flag[1].strip("'\""))).expanduser()
        if flag.end() == len(line) or not config_dir.is_dir():
            return  # the shell then completes file names
        os.environ["COMP_LINE"] = _CONFIG_DIR_FLAG.sub("", line)
    Hydra("mmcl", RecipeLoader(config_dir)).shell_completion(config_name, overrides)


if __name__ == "__main__":
    main()
