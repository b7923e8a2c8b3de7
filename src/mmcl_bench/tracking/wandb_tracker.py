"""Weights & Biases, in a process of its own: it cannot prompt there, and if it hangs or crashes the run goes on."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Literal, cast

from pydantic import PositiveFloat

from mmcl_bench.results.identity import method_name
from mmcl_bench.results.record import Record
from mmcl_bench.tracking.base import LogEntry, Tracker, iterate_record_entries

_SECONDS_TO_FINISH_WHEN_STOPPED = 10


class WeightsAndBiases(Tracker):
    def __init__(
        self,
        mode: Literal["offline", "online"] | None,
        project: str,
        entity: str | None,
        group: str | None,
        tags: list[str],
        finish_timeout: PositiveFloat,
        name: str | None = None,
        notes: str | None = None,
        job_type: str | None = None,
    ) -> None:
        # `wandb agent` sets the sweep and the run id, and reads the run's metrics from the server.
        self.is_agent_run = bool(os.environ.get("WANDB_SWEEP_ID"))
        self.mode = mode or (os.environ.get("WANDB_MODE", "online") if self.is_agent_run else "offline")
        self.options = {"project": project, "entity": entity, "group": group, "tags": tags, "notes": notes}
        self.name, self.job_type, self.finish_timeout = name, job_type, finish_timeout

    def has_finished_run(self, run_dir: Path, record: Record) -> bool:
        """Each of an agent's trials is a new W&B run, even if it repeats the settings of an earlier trial."""
        return not self.is_agent_run and any(run_dir.glob(f"wandb/*run-*-{record.id}"))

    def start(self, run_dir: Path, record: Record) -> None:
        is_new_run = not self.has_finished_run(run_dir, record)
        self.log_path = run_dir / "wandb.log"
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "mmcl_bench.tracking.wandb_process"],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=os.environ | {"WANDB_ERROR_REPORTING": "false", "WANDB_MODE": self.mode},
                start_new_session=True,  # out of reach of Ctrl-C, and with no terminal to prompt on
            )
        self.pipe = cast(IO[bytes], self.process.stdin)
        self.sender = ThreadPoolExecutor(1)  # a full pipe blocks this thread, not training
        self.record = record
        self._send(
            **self.options,
            mode=self.mode,
            id=record.id,
            name=self.name or run_dir.name,
            job_type=self.job_type or method_name(record.config),
            dir=str(run_dir),
            config=record.config,
        )
        if is_new_run:
            for entry in iterate_record_entries(record):
                self.log(entry)

    def log(self, entry: LogEntry) -> None:
        if entry.axis == "task" and self.process.poll():  # report a missing API key now, not hours later
            self.finish(self.record)
        self._send(log={entry.axis: entry.position, **entry.values})

    def finish(self, record: Record) -> None:
        self._send(record=record.model_dump(mode="json"))
        self.sender.submit(self.pipe.close)
        timeout = (
            min(self.finish_timeout, _SECONDS_TO_FINISH_WHEN_STOPPED)
            if record.status == "interrupted"
            else self.finish_timeout
        )
        try:
            if self.process.wait(timeout):
                raise RuntimeError(f"see {self.log_path}")
        except subprocess.TimeoutExpired as error:
            raise RuntimeError(f"W&B did not finish in {timeout:g} s; see {self.log_path}") from error
        finally:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.sender.shutdown()

    def _send(self, **message: Any) -> None:
        self.sender.submit(self.pipe.write, json.dumps(message).encode() + b"\n")
        self.sender.submit(self.pipe.flush)
