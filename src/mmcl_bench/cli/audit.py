"""usage: mmcl-audit [key=value ...] [--config-dir DIR]

Checks the eight invariants on a method, with a few small runs, by default on the CPU. Exits 1 if any is broken.
It takes the same overrides as mmcl-run; whatever you leave unset is made small.

  mmcl-audit method=ewc
  mmcl-audit method=er method.selection=reservoir scenario=til
  mmcl-audit method=er,derpp,ewc method.memory_size=10
  mmcl-audit method=mine --config-dir my_plugins
"""

from mmcl_bench.cli.arguments import read_arguments
from mmcl_bench.cli.process import exit_with
from mmcl_bench.config.settings import Settings
from mmcl_bench.results.identity import method_name
from mmcl_bench.sweeps.grid import Grid
from mmcl_bench.training.startup import import_training


def main() -> None:
    exit_with(_command)


def _command() -> int:
    arguments = read_arguments(__doc__)
    arguments.refuse_others()
    grid = Grid.of(arguments.overrides, arguments.config_dir)
    grid.jobs()  # a misspelt key is refused before torch loads
    for line in grid.describe_absent_options():
        print(line, flush=True)
    import_training()
    from mmcl_bench.audit.setup import audit_settings

    passed = [_audit_run(audit_settings(grid.get_overrides(point), grid.config_dir)) for point in grid.points()]
    return 0 if all(passed) else 1


def _audit_run(settings: Settings) -> bool:
    """Print each invariant's verdict, and return whether none is broken."""
    from mmcl_bench.audit.verdicts import audit

    config = settings.as_json()
    setting = ", ".join(config[group]["name"] for group in ("dataset", "scenario", "backbone", "optimizer"))
    print(f"Auditing {method_name(config)} ({setting})", flush=True)
    broken = []
    for verdict in audit(settings):
        print(verdict, flush=True)
        broken += [f"{verdict.number}. {verdict.invariant}"] * (verdict.outcome == "failed")
    print(f"Broken: {'; '.join(broken)}" if broken else "No invariant is broken.")
    return not broken
