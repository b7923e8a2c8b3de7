"""Time mmcl-run beside Avalanche and a bare PyTorch loop: the same work, whole processes, in turn.

usage: python benchmarks/peers.py AVALANCHE_PYTHON [short] [long] [sweep] [resnet] [--repeats 3]

`make bench` sets up Avalanche and runs this. All run on the CPU; gpu.py has the GPU's.
"""

import argparse
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import joblib
from timing import Timing, heading, in_turn, ours, row, timed

from mmcl_bench.results.record import load_record

HERE = Path(__file__).parent
BARE_METHODS = ("finetune", "er", "lwf", "ewc")
SEEDS = 10
CPU_ONLY = {"CUDA_VISIBLE_DEVICES": ""}


@dataclass(frozen=True)
class Work:
    method: str
    epochs: int
    dataset: str = "fashion_mnist"
    backbone: str = "mlp"
    batch_size: int = 128


@dataclass(frozen=True)
class Bench:
    avalanche_python: Path
    scratch: Path
    repeats: int

    def arrays(self, work: Work) -> Path:
        """The others get the data already decoded, as our cache has it."""
        path = self.scratch / f"{work.dataset}.npz"
        if not path.exists():
            timed([sys.executable, HERE / "export_arrays.py", work.dataset, path])
        return path

    def ours(self, work: Work, *more: str) -> Timing:
        self.arrays(work)
        overrides = (
            f"dataset={work.dataset} backbone={work.backbone} method={work.method} scenario.class_order=natural "
            f"train.epochs={work.epochs} train.batch_size={work.batch_size} train.schedule=constant "
            "eval.batch_size=512 logger=none trainer.accelerator=cpu"
        )
        with TemporaryDirectory() as folder:
            timing = timed(ours("run", *overrides.split(), f"output_root={folder}", *more), CPU_ONLY)
            records = [load_record(path.parent) for path in Path(folder).glob("*/results.json")]
        return replace(timing, output=f"accuracy {fmean(r.metrics['average_accuracy'] or 0 for r in records)}")

    def avalanche(self, work: Work, *more: str, threads: int | None = None) -> Timing:
        options = f"--backbone={work.backbone} --epochs={work.epochs} --batch-size={work.batch_size}".split()
        line: list[str | Path] = [
            self.avalanche_python,
            HERE / "avalanche_run.py",
            self.arrays(work),
            work.method,
            *options,
            *more,
        ]
        return timed(line, CPU_ONLY | ({"OMP_NUM_THREADS": str(threads)} if threads else {}))

    def bare(self, work: Work) -> Timing:
        return timed([sys.executable, HERE / "bare_loop.py", self.arrays(work), work.method, f"--epochs={work.epochs}"])

    def avalanche_sweep(self, work: Work) -> Timing:
        """A process for each seed, and as many at once as there are cores."""
        self.arrays(work)
        start = time.perf_counter()
        with ThreadPoolExecutor(joblib.cpu_count()) as pool:
            runs = list(pool.map(lambda seed: self.avalanche(work, f"--seed={seed}", threads=1), range(SEEDS)))
        seconds = time.perf_counter() - start
        return Timing(seconds, max(run.peak_gb for run in runs), f"accuracy {fmean(map(accuracy, runs))}")

    def compare(self, name: str, **contenders: Callable[[], Timing]) -> None:
        found = in_turn(contenders, self.repeats)
        own, peer, bare = found["ours"], found.get("avalanche"), found.get("bare")
        cells = [name, f"{own.seconds:.1f}"]
        cells += [f"{peer.seconds:.1f}", f"{peer.seconds / own.seconds:.2f}"] if peer else ["", ""]
        cells += [f"{bare.seconds:.1f}", f"{own.seconds / bare.seconds:.2f}"] if bare else ["", ""]
        pair = [own, peer] if peer else [own]
        row(
            [*cells, " / ".join(f"{t.peak_gb:.1f}" for t in pair), " / ".join(f"{100 * accuracy(t):.1f}" for t in pair)]
        )

    def method(self, work: Work) -> None:
        contenders = {"ours": partial(self.ours, work), "avalanche": partial(self.avalanche, work)}
        if work.backbone == "mlp" and work.method in BARE_METHODS:
            contenders["bare"] = partial(self.bare, work)
        self.compare(work.method, **contenders)


def accuracy(timing: Timing) -> float:
    return float(re.findall(r"accuracy ([\d.]+)", timing.output)[-1])


def short(bench: Bench) -> None:
    for method in (*BARE_METHODS, "si"):
        bench.method(Work(method, 4))
    plain = Work("finetune", 4)
    bench.compare(
        "dgr, beside bare finetune", ours=partial(bench.ours, Work("dgr", 4)), bare=partial(bench.bare, plain)
    )
    fed_tensors = partial(bench.avalanche, plain, "--tensors")
    bench.compare("finetune, Avalanche fed tensors", ours=partial(bench.ours, plain), avalanche=fed_tensors)


def long(bench: Bench) -> None:
    for method in (*BARE_METHODS, "si"):
        bench.method(Work(method, 20))


def sweep(bench: Bench) -> None:
    work, pool = Work("finetune", 4), ("-m", f"seed=range({SEEDS})", "hydra/launcher=joblib")
    bench.compare(work.method, ours=partial(bench.ours, work, *pool), avalanche=partial(bench.avalanche_sweep, work))


def resnet(bench: Bench) -> None:
    bench.method(Work("finetune", 2, "cifar10", "resnet18"))


SECTIONS = {
    "short": (short, "Split Fashion-MNIST, 4 epochs a task"),
    "long": (long, "Split Fashion-MNIST, 20 epochs a task"),
    "sweep": (sweep, f"{SEEDS} seeds of Split Fashion-MNIST, 4 epochs a task"),
    "resnet": (resnet, "ResNet-18 on CIFAR-10, 2 epochs a task"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("avalanche_python", type=Path)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.sections) - SECTIONS.keys():
        parser.error(f"there is no section {unknown.pop()}; choose from {', '.join(SECTIONS)}")
    columns = ("Ours, s", "Avalanche, s", "Times faster", "Bare, s", "Ours ÷ bare", "Peak GB", "Accuracy")
    with TemporaryDirectory() as scratch:
        for name in arguments.sections:
            section, title = SECTIONS[name]
            heading(f"{title}; medians of {arguments.repeats}", "Method", *columns)
            section(Bench(arguments.avalanche_python, Path(scratch), arguments.repeats))


if __name__ == "__main__":
    main()
