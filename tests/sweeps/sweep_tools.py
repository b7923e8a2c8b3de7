"""Starting commands, and reading what they leave."""

import io
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, get_args
from unittest.mock import patch

import pytest

from mmcl_bench.results.record import load_record
from mmcl_bench.sweeps.job import Status

PLUGINS = Path(__file__).with_name("plugins")
HELD = ["method=held", "threads=1", f"--config-dir={PLUGINS}"]


class Result(NamedTuple):
    code: int
    text: str

    @property
    def statuses(self):
        """From the closing summary."""
        table = re.split(r"^job +status.*\n", self.text, flags=re.MULTILINE)[-1]
        return dict(re.findall(rf"^(.*?) {{2,}}({'|'.join(get_args(Status))})\b", table, re.MULTILINE))


def call(name, *arguments):
    """mmcl-NAME in this process, which saves importing torch again."""
    output = io.StringIO()
    with (
        patch.object(sys, "argv", [f"mmcl-{name}", *arguments]),
        patch.dict(os.environ),
        redirect_stdout(output),
        redirect_stderr(output),
        pytest.raises(SystemExit) as ending,
    ):
        import_module(f"mmcl_bench.cli.{name}").main()
    return Result(ending.value.code, output.getvalue())


class Background:
    def __init__(self, process, log):
        self.process, self.log = process, log

    def wait_for(self, condition):
        def met():
            ended = self.process.poll() is not None
            found = condition()
            assert found or not ended, self.log.read_text()
            return found

        return wait_for(met)

    def held(self, name):
        """The pid of the run, once it waits in `hold`."""
        marker = Path(f"held-{name}")
        self.wait_for(marker.exists)
        return int(marker.read_text())

    def result(self):
        return Result(self.process.wait(900), self.log.read_text())


@contextmanager
def in_background(*arguments):
    """mmcl-run, in a process group of its own like a shell's job."""
    log = Path("background.log")
    with log.open("w") as output:
        line = [Path(sys.executable).with_name("mmcl-run"), *arguments]
        process = subprocess.Popen(line, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True)
    try:
        yield Background(process, log)
    finally:
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def request_holds(*names):
    for name in names:
        Path(f"hold-{name}").touch()


def wait_for(condition):
    deadline = time.monotonic() + 900
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


def records(folder="outputs"):
    """Ordered by seed."""
    found = [load_record(path.parent) for path in sorted(Path(folder).glob("*/results.json"))]
    return sorted(found, key=lambda record: record.config["seed"])
