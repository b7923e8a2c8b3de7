"""usage: python scripts/check_large_data.py [speed] [memory]

Measures dataset=folder on generated PNG files, in a temporary folder. Needs Linux, and 11 GB of disk for `memory`.

  speed    the time to read 25,000 and 100,000 files, and from the imports to the first step in a second run
  memory   the peak memory of decoding 10 GB of pixels, and of an epoch over all of them
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

_CLASSES = 10
# Pages of the mapped cache are the system's to drop, and are counted apart from the process's own.
_MEMORY = {"RssAnon": "private", "RssShmem": "shared", "RssFile": "mapped files"}


def generate(folder: Path, count: int) -> str:
    for label in range(_CLASSES):
        (folder / str(label)).mkdir(parents=True)
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(count, 8, 8), dtype=np.uint8)):
        Image.fromarray(pixels).save(folder / str(number % _CLASSES) / f"{number}.png", compress_level=0)
    return f"dataset.path={folder}"


def measure(title: str, scratch: Path, *overrides: str) -> None:
    """One run, in a process of its own."""
    print(title, flush=True)
    common = ["dataset=folder", "logger=none", "threads=1", f"cache_dir={scratch}/cache", f"output_root={scratch}/runs"]
    child = subprocess.Popen([sys.executable, __file__, "run", *common, *overrides])
    peaks = dict.fromkeys(_MEMORY, 0)
    while child.poll() is None:
        for line in Path(f"/proc/{child.pid}/status").read_text().splitlines():
            name, _, size = line.partition(":")
            if name in peaks:
                peaks[name] = max(peaks[name], int(size.split()[0]) * 1024)
        time.sleep(0.05)
    if child.returncode:
        sys.exit(child.returncode)
    print("  peak GB:", ", ".join(f"{_MEMORY[name]} {peak / 1e9:.2f}" for name, peak in peaks.items()), flush=True)


def run(overrides: list[str]) -> None:
    from mmcl_bench.config.compose import compose
    from mmcl_bench.training.startup import import_training

    import_training()
    from mmcl_bench.training.loop import TaskCallback
    from mmcl_bench.training.plan import make_plan
    from mmcl_bench.training.preview import describe
    from mmcl_bench.training.run import execute

    cpu, wall = time.process_time(), time.perf_counter()

    def report(event: str) -> None:
        print(f"  {event}: {time.process_time() - cpu:.1f} CPU s, {time.perf_counter() - wall:.1f} s", flush=True)

    class Steps(TaskCallback):
        count = 0

        def on_train_batch_start(self, *_: Any) -> None:
            if not self.count:
                report("first step")
            self.count += 1

    plan = make_plan(compose(overrides))
    list(describe(plan))
    report(f"read {plan.datasets[0].train.columns['image'].values.nbytes / 1e9:.2f} GB")
    if not plan.settings.dry_run:
        execute(plan, [steps := Steps()], quiet=True)
        report(f"finished {steps.count:,} steps")


def check_speed(scratch: Path) -> None:
    measure("25,000 files", scratch, generate(scratch / "few", 25_000), "dry_run=true")
    many = generate(scratch / "many", 100_000)
    measure("100,000 files", scratch, many, "dry_run=true")
    measure("100,000 files again", scratch, many, "train.steps=1")


def check_memory(scratch: Path) -> None:
    large = [generate(scratch / "large", 51_000), "dataset.image_size=256", "dataset.test_fraction=0.003"]
    measure("51,000 files at 256 px, a few steps of the default CNN", scratch, *large, "train.steps=2")
    # A narrow network makes it affordable to pass every pixel through training.
    narrow = ["backbone=mlp", "backbone.image.hidden=[4]", "train.batch_size=128"]
    measure("the same, an epoch of a narrow MLP", scratch, *large, *narrow, "train.epochs=1")


def main(names: list[str]) -> None:
    checks = {"speed": check_speed, "memory": check_memory}
    if not set(names) <= checks.keys():
        sys.exit(__doc__)
    for name in names or checks:
        with TemporaryDirectory() as scratch:
            checks[name](Path(scratch))


if __name__ == "__main__":
    run(sys.argv[2:]) if sys.argv[1:2] == ["run"] else main(sys.argv[1:])
