"""Lets a test act at a known point: a run that finds `hold-NAME` in its working folder waits there for a signal."""

import os
import signal
import sys
import time
from pathlib import Path

from mmcl_bench import ranks
from mmcl_bench.methods.replay.er import ER


def hold(name):
    request = Path(f"hold-{name}")
    if ranks.index() > 0 or not request.exists():
        return
    arrived = []
    stopping = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
    before = {number: signal.signal(number, lambda number, _: arrived.append(number)) for number in stopping}
    request.write_text(str(os.getpid()))
    request.rename(f"held-{name}")
    deadline = time.monotonic() + 900  # a test that broke leaves nothing running
    while not arrived and time.monotonic() < deadline:
        time.sleep(0.05)
    for number, handler in before.items():
        signal.signal(number, handler)
    for number in arrived:
        before[number](number, None)


class Held(ER):
    def __init__(self, memory_size: int, label: str, trouble: str | None):
        super().__init__(memory_size)
        self.label, self.trouble = label, trouble

    def after_step(self, step):
        if (self.task, step.index) != (1, 2):
            return
        hold(self.label)
        if self.trouble == "crash":
            raise ZeroDivisionError("a bug in the method")
        if self.trouble == "exit":
            sys.exit(0)
        if self.trouble == "kill":
            signal.raise_signal(signal.SIGKILL)
        if self.trouble == "dead_rank":
            if ranks.index() == 1:
                signal.raise_signal(signal.SIGKILL)
            time.sleep(3600)  # like an NCCL collective, this does not notice the dead rank
        if self.trouble == "dead_rank_gloo" and ranks.index() == 1:
            signal.raise_signal(signal.SIGKILL)
        if self.trouble == "signal":
            signal.raise_signal(signal.SIGUSR1)

    def end_task(self, samples):
        super().end_task(samples)
        if self.trouble == "late_signal" and self.task == len(self.context.outline.tasks) - 1:
            signal.raise_signal(signal.SIGUSR1)


if "SLURM_JOB_ID" in os.environ:
    hold("import")
