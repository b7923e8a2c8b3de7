"""Timing whole processes, in turn, so that a slow minute of the machine falls on every contender."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryFile


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_gb: float  # of the largest process
    output: str


def ours(command: str, *arguments: str | Path) -> list[str | Path]:
    """`mmcl-COMMAND`, in the environment that runs the benchmark."""
    return [sys.executable, "-c", f"from mmcl_bench.cli.{command} import main; main()", *arguments]


def timed(line: Sequence[str | Path], environment: Mapping[str, str] | None = None, status: int = 0) -> Timing:
    with TemporaryFile("w+") as log:
        start = time.perf_counter()
        child = subprocess.Popen(line, stdout=log, stderr=log, env={**os.environ, **(environment or {})})
        _, ending, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(ending)
        log.seek(0)
        output = log.read()
    if child.returncode != status:
        sys.exit(f"{' '.join(map(str, line))} ended with status {child.returncode}:\n{output[-2000:]}")
    return Timing(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9, output)


def in_turn(contenders: Mapping[str, Callable[[], Timing]], repeats: int) -> dict[str, Timing]:
    """Each one's median time and peak memory, with its last output. Every single time goes to stderr."""
    rounds = [{name: run() for name, run in contenders.items()} for _ in range(repeats)]
    medians = {}
    for name in contenders:
        own = [timings[name] for timings in rounds]
        print(f"    {name}: {', '.join(f'{timing.seconds:.2f}' for timing in own)} s", file=sys.stderr, flush=True)
        medians[name] = Timing(median(t.seconds for t in own), median(t.peak_gb for t in own), own[-1].output)
    return medians


def heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(columns)
    row(["---"] * len(columns))


def row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
