"""Time what should cost little: data handling, the Fisher, a warm feature cache, many tasks, and a mistake.

usage: python benchmarks/costs.py [resnet] [frozen] [tasks] [answers] [--repeats 3]

`frozen` needs the pretrained extra.
"""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import median
from tempfile import TemporaryDirectory

from timing import Timing, heading, in_turn, ours, row, timed

from mmcl_bench.results.record import Cost, load_record

FROZEN_METHODS = ("finetune", "er", "lwf", "ewc", "ncm")


def cost_of(*overrides: str) -> tuple[Timing, Cost]:
    with TemporaryDirectory() as folder:
        timing = timed(ours("run", "logger=none", f"run_dir={folder}", *overrides))
        return timing, load_record(folder).cost


def seconds_for_a_batch(*overrides: str) -> float:
    """To gather and augment one."""
    import torch

    from mmcl_bench.config.compose import compose
    from mmcl_bench.data.augment import augment
    from mmcl_bench.methods.base import Phase
    from mmcl_bench.scenarios.feed import Feed, Prepare
    from mmcl_bench.training.plan import make_plan
    from mmcl_bench.training.schedule import Schedule

    plan = make_plan(compose(overrides))
    feed = Feed(plan.stream, plan.stream.train, Prepare(lambda _, column: column.values), torch.device("cpu"))
    schedule = Schedule(Phase("train", feed.lend([0])), plan.settings.train, 0, 0)
    start = time.perf_counter()
    for batch in schedule:
        augment(batch, plan.settings.train.augment)
    return (time.perf_counter() - start) / len(schedule)


def resnet(repeats: int) -> None:
    overrides = ("dataset=cifar10", "method=ewc", "method.fisher=sampled", "train.epochs=2", "scenario.limit=1")
    costs = [cost_of(*overrides)[1] for _ in range(repeats)]
    step, data = median(cost.seconds["train"] / cost.steps for cost in costs), seconds_for_a_batch(*overrides)
    epochs = median(2 * cost.seconds["end_task"] / cost.seconds["train"] for cost in costs)
    heading("ResNet-18 on CIFAR-10's first task", "Step, ms", "Of it data, ms", "Share", "Fisher, in epochs")
    row([f"{1000 * step:.0f}", f"{1000 * data:.1f}", f"{data / step:.2%}", f"{epochs:.1f}"])


def frozen(repeats: int) -> None:
    common = ["dataset=cifar100", "backbone=dinov2", "backbone.image_size=112", "backbone.frozen=true", "logger=none"]
    common += ["train.augment=[]", "train.epochs=5"]

    def from_cold(*lines: list[str]) -> Timing:
        with TemporaryDirectory() as folder:
            places = [f"cache_dir={folder}/cache", f"output_root={folder}/runs"]
            runs = [timed(ours("run", *common, *places, *line)) for line in lines]
        print(f"    runs: {', '.join(f'{run.seconds:.1f}' for run in runs)} s", file=sys.stderr)
        return replace(runs[0], seconds=sum(run.seconds for run in runs), output=str(runs[0].seconds))

    contenders = {
        "five commands": partial(from_cold, *([f"method={method}"] for method in FROZEN_METHODS)),
        "one sweep": partial(from_cold, ["-m", f"method={','.join(FROZEN_METHODS)}"]),
    }
    found = in_turn(contenders, repeats)
    cold = float(found["five commands"].output)
    heading(
        f"{', '.join(FROZEN_METHODS)} on frozen DINOv2; the first alone takes {cold:.1f} s", "As", "s", "÷ the first"
    )
    for name, timing in found.items():
        row([name, f"{timing.seconds:.1f}", f"{timing.seconds / cold:.2f}"])


def tasks(repeats: int) -> None:
    common = ["dataset=fashion_mnist", "scenario=dil", "scenario.shift=permute", "train.steps=50"]
    common += ["dataset.max_per_class=300", "dataset.max_test_per_class=10"]
    heading(
        "Permuted Fashion-MNIST, 10 / 100 tasks", "Method", "Step, ms", "Kept, MB", "Peak memory, GB", "Whole run, s"
    )
    for method in ("ewc", "er"):
        rounds = [
            [cost_of(*common, f"method={method}", f"scenario.tasks={count}") for count in (10, 100)]
            for _ in range(repeats)
        ]
        figures: list[Callable[[Timing, Cost], float]] = [
            lambda _, cost: 1000 * cost.seconds["train"] / cost.steps,
            lambda _, cost: cost.kept_bytes / 1e6,
            lambda timing, _: timing.peak_gb,
            lambda timing, _: timing.seconds,
        ]
        by_count = list(zip(*rounds, strict=True))
        cells = (" / ".join(f"{median(figure(*run) for run in runs):.2f}" for runs in by_count) for figure in figures)
        row([method, *cells])


def answers(repeats: int) -> None:
    statuses = {"--help": 0, "metod=ewc": 1, "method=ecw": 1, "train.epoch=3": 1, "--mutlirun": 2}
    contenders = {word: partial(timed, ours("run", word), status=status) for word, status in statuses.items()}
    heading("Answers that need no training", "mmcl-run", "s")
    for word, timing in in_turn(contenders, repeats).items():
        row([word, f"{timing.seconds:.2f}"])


SECTIONS = {section.__name__: section for section in (resnet, frozen, tasks, answers)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.sections:
        SECTIONS[name](arguments.repeats)
