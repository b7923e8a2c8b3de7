"""One run as the command line shows it."""

from mmcl_bench.config.settings import Settings
from mmcl_bench.results.summary import summary
from mmcl_bench.training.startup import import_training


def run_and_show(settings: Settings) -> None:
    import_training()
    from mmcl_bench.training.hardware import is_first_process
    from mmcl_bench.training.plan import make_plan
    from mmcl_bench.training.preview import preview_and_execute

    plan = make_plan(settings)
    record = preview_and_execute(plan)
    if is_first_process() and not settings.dry_run:
        print(f"\n{summary(record)}\n")
        print(f"Saved in {plan.run_dir}", flush=True)
