"""How every command ends."""

import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from mmcl_bench.errors import RunInterrupted, UserError
from mmcl_bench.training.hangup import GuardedStream


def exit_with(command: Callable[[], int]) -> NoReturn:
    """Run `command` and exit with its status. Expected errors are printed without a traceback."""
    message = ""
    try:
        status = command()
    except UserError as error:
        status, message = 1, f"error: {error}\n"
    except RunInterrupted as stop:
        status = 128 + stop.signal_number
        message = f"Interrupted by {signal.Signals(stop.signal_number).name}. Repeat the command to continue.\n"
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    except BrokenPipeError:
        status = 128 + signal.SIGPIPE
    for stream, text in ((sys.stdout, ""), (sys.stderr, message)):
        if stream:  # a failed flush at exit would print a warning and replace the status
            print(text, end="", file=GuardedStream(stream), flush=True)
    sys.exit(status)
