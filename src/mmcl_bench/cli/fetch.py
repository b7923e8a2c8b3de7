"""usage: mmcl-fetch [key=value ...] [--config-dir DIR]

Downloads and decodes the data, and downloads the pretrained weights, of every run that the same overrides would start.
Those runs then need no network.

  mmcl-fetch dataset=mnist,cifar100
  mmcl-fetch dataset=cifar100 method=ewc,er cache_dir=/scratch/mmcl
  mmcl-fetch dataset=cifar100 dataset.revision=COMMIT backbone=dinov2 backbone.revision=COMMIT
"""

from mmcl_bench.cli.arguments import read_arguments
from mmcl_bench.cli.process import exit_with
from mmcl_bench.config.settings import Settings
from mmcl_bench.errors import UserError
from mmcl_bench.hashing import digest
from mmcl_bench.sweeps.grid import Grid
from mmcl_bench.training.startup import import_training


def main() -> None:
    exit_with(_command)


def _command() -> int:
    arguments = read_arguments(__doc__)
    arguments.refuse_others()
    jobs = Grid.of(arguments.overrides, arguments.config_dir).jobs()
    import_training()
    from mmcl_bench.training.compatibility import IncompatibleError

    models: set[str] = set()
    ready = failures = 0
    for job in jobs:
        try:
            _fetch(job.settings, models)
            ready += 1
            result = "ready"
        except IncompatibleError as error:  # a sweep would not run it either
            result = f"left out: {error}"
        except UserError as error:
            failures += 1
            result = f"failed: {error}"
        print(f"{job.label}: {result}", flush=True)
    if failures or not ready:
        raise UserError(f"{len(jobs) - ready} of {len(jobs)} runs are not ready. The reasons are above.")
    return 0


def _fetch(settings: Settings, models: set[str]) -> None:
    """`models` holds the backbones built so far: a large one is slow to load again for each seed."""
    from mmcl_bench.training.plan import make_plan

    plan = make_plan(settings)
    outline = plan.stream.outline
    if (model := digest(settings.backbone, list(outline.shapes), settings.cache_dir)) not in models:
        plan.parts.model(outline, settings.dataset.sample_rate)
        models.add(model)


if __name__ == "__main__":
    main()
