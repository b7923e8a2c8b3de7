"""Writing checkpoints and results.json: after each task, at an interval, and when asked to stop."""

import time
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

from mmcl_bench import ranks
from mmcl_bench.errors import RunInterrupted, UserError
from mmcl_bench.results.record import Record
from mmcl_bench.training.checkpoints import Checkpoint, Checkpoints
from mmcl_bench.training.hardware import Hardware
from mmcl_bench.training.learner import Learner, Position
from mmcl_bench.training.loop import TaskCallback, require_finite
from mmcl_bench.training.signals import GRACE_SECONDS, StopRequest

_STEPS_BETWEEN_VOTES = 10


class Saver(TaskCallback):
    def __init__(
        self, run_dir: Path, record: Record, hardware: Hardware, stop: StopRequest, every_seconds: float
    ) -> None:
        self.run_dir, self.record, self.hardware, self.stop, self.every_seconds = (
            run_dir,
            record,
            hardware,
            stop,
            every_seconds,
        )
        self.saved_at = time.monotonic()
        self.also_saved: dict[str, TaskCallback] = {}  # callbacks with state of their own, by key in the checkpoint

    def resume(self, learner: Learner, checkpoint: Checkpoint) -> None:
        learner.restore_state(checkpoint["state"], Position(*checkpoint["position"]))
        learner.optimizer_states.load_state_dict(checkpoint["optimizers"])
        learner.meter.step_flops = checkpoint["step_flops"]
        if checkpoint["precision"]:
            self.hardware.precision.load_state_dict(checkpoint["precision"])

    def on_stream_start(self, learner: Learner) -> None:
        ranks.on_first(lambda: self._write(None))

    def on_train_start(self, *_: Any) -> None:
        self.stop.nothing_unsaved = False
        self.stop.install()  # Lightning has just taken SIGTERM, which it turns into an exit status of 0

    def on_train_batch_end(self, trainer: Any, learner: Any, *_: Any) -> None:
        # Ranks must stop at the same step, and asking them is too slow for every step.
        if ranks.count() == 1 or learner.position.step % _STEPS_BETWEEN_VOTES == 0:
            self._save_if_due(learner, self.every_seconds)

    def on_task_trained(self, learner: Learner) -> None:
        # What follows cannot be saved halfway, and may outlast the grace time after a signal.
        if learner.position.task_started:
            self._save_if_due(learner, GRACE_SECONDS / 2)

    def on_task_end(self, learner: Learner) -> None:
        self.stop.nothing_unsaved = False
        self._save_if_due(learner, 0)
        if learner.position.task < len(self.record.tasks):
            self.stop.stop_at_once()

    def _save_if_due(self, learner: Learner, interval: float) -> None:
        votes = ranks.gather((self.stop.signal_number, time.monotonic() - self.saved_at >= interval))
        signal_number = max(number for number, _ in votes)
        if signal_number or any(due for _, due in votes):
            self.stop.cancel_deadline()
            self.save(learner)
        if signal_number and learner.position.task < len(self.record.tasks):
            raise RunInterrupted(signal_number)

    def save(self, learner: Learner) -> None:
        require_finite(learner)
        self.record.cost = learner.meter.read(learner.model, learner.methods)
        checkpoint = {
            "position": astuple(learner.position),
            "record": self.record.model_dump_json(),
            "outline": asdict(learner.context.outline),
            "state": learner.saved_state(),
            "optimizers": learner.optimizer_states.state_dict(),
            "precision": self.hardware.precision.state_dict(),
            "step_flops": learner.meter.step_flops,
            "shift_is_cached": learner.shift_is_cached,
            **{key: callback.state_dict() for key, callback in self.also_saved.items()},
        }
        ranks.on_first(lambda: self._write(checkpoint))
        self.saved_at = time.monotonic()

    def _write(self, checkpoint: Checkpoint | None) -> None:
        try:
            if checkpoint:
                Checkpoints(self.run_dir).save(checkpoint)
            self.record.save(self.run_dir)
        except OSError as error:
            raise UserError(
                f"Cannot write to {self.run_dir}: {error.strerror}. What was saved before is intact; make room and "
                "repeat the command."
            ) from error
