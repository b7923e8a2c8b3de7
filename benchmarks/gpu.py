"""Time `experiment=seq_cifar10` on a GPU beside Avalanche and Mammoth: the same work, whole processes, in turn.

usage: python benchmarks/gpu.py AVALANCHE_PYTHON [--mammoth PYTHON CHECKOUT] [--epochs 2] [--repeats 1] [--tuned]

`make bench BENCH=gpu` sets up Avalanche and runs this. Mammoth reads CIFAR-10 from data/ in the current directory.
"""

import argparse
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import Timing, heading, in_turn, ours, row, timed

from mmcl_bench.config.compose import compose
from mmcl_bench.results.record import load_record

HERE = Path(__file__).parent
OUR_OPTIONS = ["logger=none", "train.cuda_graph=true", "trainer.precision=auto"]


def get_overrides(method: str, epochs: int) -> list[str]:
    return ["experiment=seq_cifar10", f"method={method}", f"train.epochs={epochs}", "trainer.accelerator=gpu"]


def time_ours(method: str, epochs: int) -> Timing:
    with TemporaryDirectory() as run_dir:
        timing = timed(ours("run", *get_overrides(method, epochs), *OUR_OPTIONS, f"run_dir={run_dir}"))
        return replace(timing, output=f"{100 * (load_record(run_dir).metrics['final_accuracy'] or 0):.1f}")


def time_avalanche(python: Path, arrays: Path, method: str, epochs: int, *options: str) -> Timing:
    settings = compose(get_overrides(method, epochs))
    work = f"--backbone=resnet18 --epochs={epochs} --batch-size={settings.train.batch_size} "
    work += f"--sgd={settings.optimizer['lr']} --memory-size={settings.method['memory_size']}"
    timing = timed([python, HERE / "avalanche_run.py", arrays, method, *work.split(), *options])
    return replace(timing, output=f"{100 * float(re.findall(r'accuracy ([\d.]+)', timing.output)[-1]):.1f}")


def time_mammoth(python: Path, checkout: Path, method: str, epochs: int, *options: str) -> Timing:
    settings = compose(get_overrides(method, epochs))
    work = f"--dataset=seq-cifar10 --model={method} --n_epochs={epochs} --batch_size={settings.train.batch_size} "
    work += f"--lr={settings.optimizer['lr']} --buffer_size={settings.method['memory_size']} --seed=0 --non_verbose=1"
    if method == "derpp":
        work += f" --alpha={settings.method['strength']} --beta={settings.method['label_strength']}"
    timing = timed([python, checkout / "main.py", *work.split(), *options])
    return replace(timing, output=f"{float(re.findall(r'Class-IL\]: ([\d.]+)', timing.output)[-1]):.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("avalanche_python", type=Path)
    parser.add_argument("--mammoth", type=Path, nargs=2, metavar=("PYTHON", "CHECKOUT"))
    parser.add_argument("--methods", nargs="+", default=["er", "derpp"], choices=["er", "derpp"])
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--tuned", action="store_true", help="also time each peer with its speed options")
    arguments = parser.parse_args()
    title = f"seq_cifar10, {arguments.epochs} epochs a task; medians of {arguments.repeats}"
    heading(title, "Method", "Program", "Seconds", "Times ours", "Accuracy, %")
    with TemporaryDirectory() as scratch:
        arrays = Path(scratch) / "cifar10.npz"
        timed([sys.executable, HERE / "export_arrays.py", "cifar10", arrays])
        for method in arguments.methods:
            work = method, arguments.epochs
            contenders: dict[str, Callable[[], Timing]] = {"mmcl-bench": partial(time_ours, *work)}
            contenders["Avalanche"] = avalanche = partial(time_avalanche, arguments.avalanche_python, arrays, *work)
            if arguments.tuned:
                contenders["Avalanche, 4 workers"] = partial(avalanche, "--workers=4")
            if arguments.mammoth:
                python, checkout = arguments.mammoth
                contenders["Mammoth"] = mammoth = partial(time_mammoth, python, checkout, *work)
                if arguments.tuned:
                    contenders["Mammoth, -O 2"] = partial(mammoth, "--code_optimization=2")
            timings = in_turn(contenders, arguments.repeats)
            for name, timing in timings.items():
                ratio = timing.seconds / timings["mmcl-bench"].seconds
                row([method, name, f"{timing.seconds:.1f}", f"{ratio:.1f}", timing.output])


if __name__ == "__main__":
    main()
