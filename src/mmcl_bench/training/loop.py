"""The loop over tasks: one Lightning fit for each phase, with the methods' hooks and the callbacks between them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pytorch_lightning as pl
import torch

from mmcl_bench import ranks
from mmcl_bench.data.samples import LentSamples, Samples
from mmcl_bench.errors import UserError
from mmcl_bench.hashing import derive_seed
from mmcl_bench.methods.base import Method, Phase
from mmcl_bench.scenarios.feed import Feed
from mmcl_bench.training.compiling import compiled
from mmcl_bench.training.hardware import Hardware
from mmcl_bench.training.learner import Learner, Position
from mmcl_bench.training.schedule import Schedule


class TaskCallback(pl.Callback):
    """A Lightning callback that also hears of the events between fits."""

    def on_stream_start(self, learner: Learner) -> None: ...

    def on_task_trained(self, learner: Learner) -> None:
        """After the last step of a task, before the methods' end_task."""

    def on_task_end(self, learner: Learner) -> None: ...

    def listens_to_fits(self) -> bool:
        """If not, no Trainer is given it, since each of a Trainer's callbacks slows every step."""
        hooks = (name for name, hook in vars(pl.Callback).items() if callable(hook) and "state_dict" not in name)
        return any(name in vars(self) or getattr(type(self), name) is not getattr(pl.Callback, name) for name in hooks)


class TaskLoop:
    def __init__(self, learner: Learner, feed: Feed, hardware: Hardware, callbacks: Sequence[TaskCallback]) -> None:
        self.learner, self.feed, self.hardware, self.callbacks = learner, feed, hardware, callbacks

    def run(self) -> None:
        learner = self.learner.to(self.hardware.device)
        for callback in self.callbacks:
            callback.on_stream_start(learner)
        for task in range(learner.position.task, len(self.feed.tasks)):
            self._learn(task)
            learner.position = Position(task + 1)
            for callback in self.callbacks:
                callback.on_task_end(learner)

    def _learn(self, task: int) -> None:
        learner = self.learner
        with learner.meter.timing("data"):
            lent = [self._lend(method, task) for method in learner.methods]
        if any(method.reads_all_data for method in learner.methods):
            learner.meter.reread_bytes = self.feed.count_bytes(range(task + 1))
        if not learner.position.task_started:
            if learner.settings.train.reset_optimizer:
                learner.optimizer_states.load_state_dict({})
            learner.grow(task)
            self._call("start_task", lent)
        with learner.looking("phases"):
            samples = learner.deciding("training_samples").training_samples(max(lent, key=len))
            phases = learner.deciding("phases").phases(samples)
        for number in range(learner.position.phase, len(phases)):
            if number > learner.position.phase:
                learner.position = Position(task, number)
            self._fit(phases[number])
        for callback in self.callbacks:
            callback.on_task_trained(learner)
        self._call("end_task", lent)
        for loan in lent:
            loan.take_back()

    def _lend(self, method: Method, task: int) -> LentSamples:
        if not method.reads_training_data:
            return LentSamples(None, torch.zeros(0))
        return self.feed.lend(range(task + 1) if method.reads_all_data else [task])

    def _call(self, hook: str, lent: Sequence[Samples]) -> None:
        learner, meter = self.learner, self.learner.meter
        self._agree()
        for method, samples in zip(learner.methods, lent, strict=True):
            if method.overrides(hook):
                with meter.timing(hook), meter.counting(), learner.looking(hook, type(method).__name__):
                    getattr(method, hook)(samples)
        self._agree()

    def _agree(self) -> None:
        """BatchNorm's statistics differ between processes, and a GPU's rounding may; rank 0's state is the run's."""
        if ranks.count() > 1:
            ranks.copy_first(value for value in self.learner.saved_state().values() if isinstance(value, torch.Tensor))

    def _fit(self, phase: Phase) -> None:
        learner, position, train = self.learner, self.learner.position, self.learner.settings.train
        with learner.meter.timing(phase.name):
            if phase.start and position.step == 0:
                with learner.meter.counting(), learner.looking("phase start", position.phase):
                    phase.start()
            seed = derive_seed(learner.settings.seed, "batch order", position.task, position.phase)
            learner.phase, learner.schedule = phase, Schedule(phase, train, seed, position.step)
            if len(learner.schedule):
                # A prefetch thread must not launch kernels, which a graph capture in the main thread would record.
                in_host_memory = self.hardware.device.type == "cpu" or (
                    self.feed.in_host_memory and not phase.samples.held
                )
                loader = learner.schedule.loader(train.workers if in_host_memory else 0)
                listening = [callback for callback in self.callbacks if callback.listens_to_fits()]
                try:
                    with compiled(learner.model, train.compile), _explain_single_sample_batch(train.batch_size):
                        self.hardware.trainer(listening).fit(learner.train(), loader)
                finally:
                    learner.finish_phase()
                learner.to(self.hardware.device)  # DDP's teardown moved it to the CPU
                require_finite(learner)


@contextmanager
def _explain_single_sample_batch(batch_size: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if "more than 1 value per channel" not in str(error):
            raise
        raise UserError(
            f"BatchNorm cannot train on a single sample, and a batch had only one (train.batch_size={batch_size}). Set "
            "train.batch_size to 2 or more for each device, give every task two samples, or use backbone=mlp."
        ) from error


def require_finite(learner: Learner) -> None:
    """Called before anything is saved or scored, so that a diverged model never replaces a good checkpoint."""
    extremes = [parameter.detach().abs().max() for parameter in learner.parameters() if parameter.requires_grad]
    if extremes and not torch.stack(extremes).isfinite().all():
        raise diverged(learner)


def diverged(learner: Learner) -> UserError:
    position = learner.position
    return UserError(
        f"The loss became NaN or infinite in task {position.task + 1}, by step {position.step}. Lower optimizer.lr or "
        "method.strength, or set trainer.gradient_clip_val. Finished tasks are kept."
    )
