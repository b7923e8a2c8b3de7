"""Callbacks that watch a run, or disturb it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from mmcl_bench.audit.recognise import count_exact
from mmcl_bench.data.batch import Batch
from mmcl_bench.errors import RunInterrupted
from mmcl_bench.evaluation.kept import kept_tensors
from mmcl_bench.methods.base import Method
from mmcl_bench.methods.shared.memory import Memory
from mmcl_bench.models.base import Encoder
from mmcl_bench.scenarios.feed import Feed
from mmcl_bench.scenarios.stream import Stream
from mmcl_bench.training.callbacks.saving import Saver
from mmcl_bench.training.learner import Learner
from mmcl_bench.training.loop import TaskCallback
from mmcl_bench.training.state import sha256


@dataclass
class AfterTask:
    weights: str
    outputs: list[Tensor | None]  # on each task's test samples
    kept: list[Tensor]
    memories: list[Batch]


class Probe(TaskCallback):
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.after: dict[int, AfterTask] = {}
        self.side_effects: list[str] = []
        self.unaugmented = 0

    def on_stream_start(self, learner: Learner) -> None:
        self.learner = learner
        self.train, self.test = (whole_tasks(self.stream, split, learner) for split in ("train", "test"))
        for method in learner.methods:
            self._watch(method, "predict", learner)
            if not method.rewrites_weights:
                self._watch(method, "start_task", learner.model)
                self._watch(method, "end_task", learner.model)
        for module in learner.model.modules():
            if isinstance(module, Encoder):
                module.register_forward_pre_hook(lambda encoder, args: self._see_input(encoder, args[0]))

    def predict(self, batch: Batch) -> Tensor | None:
        with torch.no_grad(), self.learner.looking("audit"):
            return self.learner.deciding("predict").predict(batch.unlabelled(self.stream.outline.task_id_given))

    def on_train_start(self, trainer: Any, learner: Any) -> None:
        self._frozen = _fingerprints(_frozen_state(learner))

    def on_train_end(self, trainer: Any, learner: Any) -> None:
        self._note("training changed the frozen", self._frozen, _fingerprints(_frozen_state(learner)))

    def on_task_end(self, learner: Learner) -> None:
        memories = [m for method in learner.methods for m in method.modules() if isinstance(m, Memory) and len(m)]
        self.after[learner.position.task - 1] = AfterTask(
            learner.weights_sha256(),
            [self.predict(batch) for batch in self.test],
            [
                tensor.detach().clone()
                for tensor in kept_tensors(learner.methods, learner.model)
                if not isinstance(tensor, nn.Parameter) or tensor.requires_grad
            ],
            [memory.contents.map(torch.clone) for memory in memories],
        )

    def _watch(self, method: Method, hook: str, watched: nn.Module) -> None:
        if not method.overrides(hook):
            return
        original = getattr(method, hook)

        def watching(argument: Any) -> Any:
            with self._unchanged(f"{type(method).__name__}.{hook} changed", watched.state_dict):
                return original(argument)

        setattr(method, hook, watching)

    @contextmanager
    def _unchanged(self, what: str, state: Callable[[], Mapping[str, Any]]) -> Iterator[None]:
        before = _fingerprints(state())
        yield
        self._note(what, before, _fingerprints(state()))

    def _note(self, what: str, before: dict[str, str], after: dict[str, str]) -> None:
        if changed := [key for key in before if after.get(key, before[key]) != before[key]]:
            self.side_effects.append(f"{what} {changed[0]}" + f" and {len(changed) - 1} more" * (len(changed) > 1))

    def _see_input(self, encoder: nn.Module, inputs: Tensor) -> None:
        if encoder.training and torch.is_grad_enabled():
            images = [batch.inputs["image"] for batch in self.train if "image" in batch.inputs]
            self.unaugmented += sum(count_exact(inputs, raw) for raw in images)


def whole_tasks(stream: Stream, split: str, learner: Learner) -> list[Batch]:
    feed = Feed(stream, getattr(stream, split), learner.prepare, learner.context.device)
    return [next(feed.lend([task]).chunks(2**31)) for task in range(len(feed.tasks))]


def _fingerprints(state: Mapping[str, Any]) -> dict[str, str]:
    return {key: sha256({key: value}) for key, value in state.items()}


def _frozen_state(learner: Learner) -> dict[str, Tensor]:
    """The buffers of layers whose parameters are all frozen, such as BatchNorm's statistics."""
    state = {}
    for name, module in learner.named_modules():
        own = list(module.parameters(recurse=False))
        if own and not any(parameter.requires_grad for parameter in own):
            state.update(module.named_buffers(name, recurse=False))
    return state


class Interrupter(TaskCallback):
    """Stops the run, with a checkpoint, early, midway and last in each phase, and after each task."""

    stops = 0

    def on_train_batch_end(self, trainer: Any, learner: Any, *_: Any) -> None:
        total = learner.schedule.total
        if learner.position.step in (1, (total + 1) // 2 + 1, total):
            next(callback for callback in trainer.callbacks if isinstance(callback, Saver)).save(learner)
            self._stop()

    def on_task_end(self, learner: Learner) -> None:
        self._stop()

    def _stop(self) -> None:
        self.stops += 1
        raise RunInterrupted(0)
