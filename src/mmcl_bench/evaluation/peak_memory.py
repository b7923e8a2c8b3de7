"""The most memory that this process has held during a run."""

import gc
import re
import resource
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

_earlier_runs = count()


def start_run(uses_accelerator: bool) -> None:
    """A sweep's runs share a process, and must not inherit each other's peaks. Only Linux can forget one."""
    if next(_earlier_runs):  # the first run's peak includes reading its data
        # An earlier run's learner and Trainers form reference cycles. Scanning an unfrozen heap takes 0.3 s.
        if uses_accelerator or gc.get_freeze_count():
            gc.collect()
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")


def peak_bytes() -> int:
    with suppress(OSError):  # getrusage would include the peak of the process that started this one
        if found := re.search(rb"VmHWM:\s*(\d+)", Path("/proc/self/status").read_bytes()):
            return 1024 * int(found[1])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
