"""Time every method, scenario, reader and command at a usual size and at ten times it, once each.

usage: python benchmarks/wide.py [methods] [pretrained] [scenarios] [readers] [commands] [--only NAME ...]

Runs share this process, so their times leave out the imports; commands are whole processes. The shapes are not those
of any default. It reads Fashion-MNIST, and under $MMCL_DATA_ROOT mnist, fsdd, cifar10 and flickr8k.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory, mkdtemp

from generated_files import WRITERS
from timing import heading, ours, row, timed

from mmcl_bench.config.choices import choices
from mmcl_bench.config.compose import compose
from mmcl_bench.training.startup import import_training

Measure = Callable[[int], tuple[float, str]]  # from the scale, 1 or 10, to seconds and what took most of them
Cases = Iterator[tuple[str, Measure]]

PICTURES = [
    "dataset=fashion_mnist",
    "dataset.image_size=24",
    "backbone.image.hidden=[320,192,192]",
    "train.batch_size=96",
]
SMALL_REFERENCE = "method.reference={flickr8k:{max_per_class:32}}"


def run(*overrides: str) -> tuple[float, str]:
    from mmcl_bench import api

    with TemporaryDirectory() as folder:
        start = time.perf_counter()
        record = api.run(["logger=none", f"output_root={folder}", *overrides], quiet=True)
        seconds = time.perf_counter() - start
    stages = record.cost.seconds | {"reading and the rest": seconds - sum(record.cost.seconds.values())}
    longest = sorted(stages, key=stages.__getitem__, reverse=True)[:2]
    return seconds, ", ".join(f"{stage} {stages[stage] / seconds:.0%}" for stage in longest)


def sized(train: int, test: int, overrides: Sequence[str], cold: bool = False) -> Measure:
    """With this many samples of each class at scale 1."""
    from mmcl_bench.training.plan import make_plan

    def measure(scale: int) -> tuple[float, str]:
        sizes = [f"dataset.max_per_class={train * scale}", f"dataset.max_test_per_class={test * scale}"]
        if cold:
            return run(*overrides, *sizes, f"cache_dir={mkdtemp(dir='.')}")
        make_plan(compose([*overrides, *sizes]))  # decodes the data, which is timed under readers
        return run(*overrides, *sizes)

    return measure


def methods(pretrained: bool) -> Cases:
    for name in choices("method"):
        needs, method = resolve_name(compose([f"method={name}"]).method["_target_"]).needs, f"method={name}"
        scenario = "scenario=til" if needs.task_id else "scenario=cil"
        if (needs.backbone in ("pretrained", "dual encoder")) != pretrained:
            continue
        if "classify" not in (needs.objectives or ["classify"]):
            yield name, sized(140, 30, [method, "dataset=digit_captions", "scenario=dil", "train.epochs=20"])
        elif pretrained and needs.modalities > 1:
            yield name, sized(4, 2, [method, "experiment=av_digits_missing", "train.epochs=1"], cold=True)
        elif pretrained:
            backbone = ["backbone=siglip", "backbone.image_size=48"]
            if needs.backbone == "pretrained":
                backbone = ["backbone=dinov2", "backbone.image_size=56"]
            brief = ["dataset=cifar10", "scenario.tasks=2", "train.augment=[]", "train.epochs=1", "train.batch_size=20"]
            brief += [SMALL_REFERENCE] * (name == "zscl")
            yield name, sized(4, 2, [method, scenario, *brief, *backbone], cold=True)
        elif needs.modalities > 1:
            yield name, sized(22, 2, [method, scenario, "dataset=av_digits", "train.epochs=2", "train.batch_size=48"])
        else:
            yield name, sized(600, 100, [method, scenario, *PICTURES, "train.epochs=2"])


def scenarios() -> Cases:
    brief = ["method=ewc", "train.epochs=2", "train.batch_size=48"]
    for name in ("cil", "til", "dil"):
        yield f"{name}, av_digits", sized(22, 2, [*brief, "dataset=av_digits", f"scenario={name}"])
    for shift in ("rotate", "permute"):
        yield f"dil, {shift}", sized(200, 100, [*brief, *PICTURES, "scenario=dil", f"scenario.shift={shift}"])
    for name in ("gdil", "mdtil"):
        yield name, sized(14, 3, [*brief, f"scenario={name}"])


def readers() -> Cases:
    def measure(write: Callable[[Path, int], list[str]], count: int, scale: int) -> tuple[float, str]:
        with TemporaryDirectory() as folder, TemporaryDirectory() as cache:
            overrides = [*write(Path(folder), count * scale), "backbone=mlp", "train.steps=1", f"cache_dir={cache}"]
            seconds, again = (run(*overrides, "scenario.limit=1")[0] for _ in range(2))
        return seconds, f"{count * scale:,} samples; {again:.1f} s from the cache"

    for name, (write, count) in WRITERS.items():
        yield name, partial(measure, write, count)


def commands() -> Cases:
    tiny = ["dataset.modalities=[image]", "backbone=mlp", "train.steps=1", "logger=none"]

    def command(*line: str) -> tuple[float, str]:
        return timed(ours(*line)).seconds, ""

    def sweep(scale: int) -> tuple[float, str]:
        return command("run", "-m", *tiny, "method=finetune,er", f"seed=range({5 * scale})", f"output_root=runs{scale}")

    def tune(scale: int) -> tuple[float, str]:
        search = ["optimizer.lr=tag(log,interval(1e-4,1e-2))", f"tune.trials={5 * scale}"]
        return command("tune", *tiny, *search, f"output_root=tuned{scale}")

    def audit(scale: int) -> tuple[float, str]:
        return command("audit", "method=er", *PICTURES, f"dataset.max_per_class={600 * scale}")

    yield "mmcl-run -m, 10 one-step runs", sweep
    yield "the same, all finished", sweep
    yield "mmcl-report on them", lambda scale: command("report", f"runs{scale}", "--out", f"report{scale}")
    yield "mmcl-fetch for them", lambda scale: command("fetch", *tiny, "method=finetune,er", f"seed=range({5 * scale})")
    yield "mmcl-tune, 5 trials", tune
    yield "mmcl-audit, 6,000 images", audit


SECTIONS: dict[str, Callable[[], Cases]] = {
    "methods": partial(methods, pretrained=False),
    "pretrained": partial(methods, pretrained=True),
    "scenarios": scenarios,
    "readers": readers,
    "commands": commands,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS))
    parser.add_argument("--only", nargs="+")
    arguments = parser.parse_args()
    os.environ["MMCL_DATA_ROOT"] = str(compose([]).data_root.absolute())
    import_training()
    with TemporaryDirectory() as scratch, chdir(scratch):
        run(*PICTURES, "train.steps=1")  # or the first case would pay for the last imports
        for section in arguments.sections:
            heading(section, "Case", "1×, s", "10×, s", "At 10×")
            for name, measure in SECTIONS[section]():
                if name in (arguments.only or [name]):
                    (small, _), (large, remark) = measure(1), measure(10)
                    row([name, f"{small:.1f}", f"{large:.1f}", remark])


if __name__ == "__main__":
    main()
