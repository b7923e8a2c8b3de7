"""The entry point of a distributed run's other processes. Rank 0 reports every outcome."""

import os
import signal
import sys
from contextlib import suppress

from mmcl_bench.errors import RunInterrupted, UserError
from mmcl_bench.training.hangup import get_stop_signals, watch_parent


def main() -> None:
    for number in get_stop_signals():  # until the run installs its handlers; rank 0 gets the signal too
        signal.signal(number, signal.SIG_IGN)
    watch_parent(int(os.environ["MMCL_PARENT_PID"]), lambda: os._exit(1))
    from mmcl_bench.config.settings import Settings
    from mmcl_bench.training.plan import make_plan
    from mmcl_bench.training.run import execute

    plan = make_plan(Settings.model_validate_json(sys.argv[1]))
    with suppress(UserError, RunInterrupted):
        execute(plan)


if __name__ == "__main__":
    main()
