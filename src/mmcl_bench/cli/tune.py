"""usage: mmcl-tune [key=value ...] [--config-dir DIR]

Searches on validation data, then runs the winner on test data with fresh seeds. Repeating a command resumes it.

  mmcl-tune method=ewc method.strength=1,10,100                                   a grid
  mmcl-tune method=ewc 'method.strength=tag(log,interval(1,1e5))' tune.trials=20  a search with Optuna

  tune.trials=null                 the search's budget; null tries every combination
  tune.at_once=4                   how many trials Optuna proposes before it sees their scores
  tune.tasks=null                  trials use only this many tasks
  tune.metric=average_accuracy     maximised; forgetting is minimised
  tune.trial_seeds=[0]             a trial's score is the mean over these; by default `seed`
  tune.final_seeds=[1,2,3]         the winner's; by default the next three
"""

import shlex

from mmcl_bench.cli.arguments import read_arguments
from mmcl_bench.cli.process import exit_with
from mmcl_bench.config.compose import override_key
from mmcl_bench.sweeps.grid import Grid
from mmcl_bench.sweeps.tune_options import TuneOptions
from mmcl_bench.sweeps.tuning import Tuning
from mmcl_bench.training.startup import import_training


def main() -> None:
    exit_with(_command)


def _command() -> int:
    arguments = read_arguments(__doc__)
    arguments.refuse_others()
    own = [override for override in arguments.overrides if override_key(override).startswith("tune.")]
    grid = Grid.of([override for override in arguments.overrides if override not in own], arguments.config_dir)
    tuning = Tuning(grid, TuneOptions.of(own))
    for line in grid.describe_absent_options():
        print(line, flush=True)
    import_training()
    tuning.run()
    print(f"\nFor tables and plots: mmcl-report {shlex.quote(str(tuning.settings.output_root))}")
    return 0


if __name__ == "__main__":
    main()
