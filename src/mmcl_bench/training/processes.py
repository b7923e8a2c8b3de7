"""Starting the other processes of a distributed run.

Lightning's own launcher reruns the command line, which would repeat a whole sweep in each child, and cannot serve
the Python API. These children get the resolved settings instead.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from lightning_fabric.plugins.environments import LightningEnvironment

from mmcl_bench.config.settings import Settings
from mmcl_bench.errors import UserError
from mmcl_bench.training.hardware import Hardware
from mmcl_bench.training.launch import check_layout, detect_launcher
from mmcl_bench.training.watchdog import watch_children

_EXIT_SECONDS = 20


class _Started(LightningEnvironment):
    """Tells Lightning that the processes exist already."""

    @property
    def creates_processes_externally(self) -> bool:
        return True


@contextmanager
def all_processes(hardware: Hardware, settings: Settings) -> Iterator[None]:
    """Inside, every process of the run is running and has joined the group."""
    if launcher := detect_launcher():
        check_layout(launcher, hardware.processes, hardware.processes_here)
        with hardware.joined(launcher):
            yield
    elif hardware.processes == 1:
        yield
    elif "MMCL_PARENT_PID" in os.environ:
        with hardware.joined(_Started()):
            yield
    elif hardware.processes > hardware.processes_here:
        raise UserError("A run on several nodes must be started by srun or torchrun, with one process for each device.")
    else:
        environment = _Started()
        outer = dict(os.environ)
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(environment.main_port))
        try:
            with _children(hardware.processes, settings) as children, ExitStack() as group:
                with watch_children(children):
                    group.enter_context(hardware.joined(environment))
                yield
        finally:  # the next run of a sweep needs its own port
            os.environ.clear()
            os.environ.update(outer)


@contextmanager
def _children(processes: int, settings: Settings) -> Iterator[list[subprocess.Popen[bytes]]]:
    command = [sys.executable, "-m", "mmcl_bench.training.child", settings.model_dump_json()]
    variables = os.environ | {
        "MMCL_PARENT_PID": str(os.getpid()),
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
    }
    children = [subprocess.Popen(command, env=variables | {"LOCAL_RANK": str(rank)}) for rank in range(1, processes)]
    try:
        yield children
    finally:
        for child in children:
            with suppress(subprocess.TimeoutExpired):
                child.wait(_EXIT_SECONDS)
            child.kill()
