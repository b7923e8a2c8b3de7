"""A method is an nn.Module with hooks into the one training loop. Every hook is optional."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from mmcl_bench import ranks
from mmcl_bench.data.augment import augment
from mmcl_bench.data.batch import Batch
from mmcl_bench.data.samples import Samples
from mmcl_bench.models.base import Model
from mmcl_bench.objectives.base import Objective, Output
from mmcl_bench.scenarios.stream import Outline


@dataclass(frozen=True)
class Needs:
    """What a method cannot run without. It is checked before any data loads."""

    task_id: bool = False
    modalities: int = 1
    objectives: tuple[str, ...] | None = None  # None: any
    frozen_backbone: bool = False
    backbone: Literal["fused", "from scratch", "pretrained", "dual encoder"] | None = None  # None: any
    exemplar_per_class: bool = False  # it cannot predict a class that is absent from a non-empty memory


@dataclass
class Context:
    """The run, as a method sees it."""

    model: Model
    objective: Objective
    outline: Outline
    augmentations: Sequence[str]
    batch_size: int
    device: torch.device
    auxiliary: dict[str, Samples] = field(default_factory=dict)  # what `auxiliary_data` declared, by name

    def for_training(self, batch: Batch) -> Batch:
        """A raw batch, augmented afresh and cut to this process's share."""
        return augment(batch, self.augmentations).shard(ranks.index(), ranks.count())

    def task_loss(self, batch: Batch) -> Tensor:
        """The model's mean loss on a raw batch."""
        batch = self.for_training(batch)
        return batch.mean(self.objective.loss(self.objective.output(self.model, batch), batch))


@dataclass
class Step:
    index: int  # in this phase
    total: int
    first_pass: bool  # over the phase's samples
    raw: Batch  # as drawn from the phase's samples
    batch: Batch  # as the model saw it: extended, augmented, and this process's share
    gradients: Callable[[Tensor], dict[nn.Parameter, Tensor]]  # of another loss; leaves `.grad` alone
    output: Output = None
    pass_progress: float = 0  # from 0 in the first step of a pass over the samples to 1 in its last
    forward: Callable[[Batch], Output] | None = None  # the network that trains, on another batch; the loop sets it
    samples: int = 0  # how many the phase has
    positions: Tensor | None = None  # of `raw` among them, on the CPU
    optimizer: torch.optim.Optimizer | None = None  # the one that takes this step; the loop sets it

    def __post_init__(self) -> None:
        self._drawn = [(tensor, tensor._version) for tensor in _seen_by_model(self.raw)]

    @property
    def batch_is_as_drawn(self) -> bool:
        """Nothing was added to it, cut from it or changed in it, in place or otherwise."""
        now = _seen_by_model(self.batch)
        return len(now) == len(self._drawn) and all(
            tensor is drawn and tensor._version == version
            for tensor, (drawn, version) in zip(now, self._drawn, strict=True)
        )


def _seen_by_model(batch: Batch) -> list[Tensor]:
    return [*batch.inputs.values(), *batch.present.values()]


@dataclass(frozen=True)
class Update:
    """One optimizer's part in each step. Its state is kept under `name`."""

    name: str
    module: nn.Module
    loss: Callable[[Step], Tensor]
    optimizer: Callable[[list[nn.Parameter]], torch.optim.Optimizer] | None = None  # None: the configured one


@dataclass(frozen=True)
class Phase:
    """A stretch of training. Without `updates`, the model learns the objective, under every method's step hooks."""

    name: str
    samples: Samples
    length: float = 1  # as a multiple of train.epochs or train.steps
    start: Callable[[], None] | None = None  # runs once, before the first step
    updates: Sequence[Update] = ()
    min_steps: int = 1  # for a stage that needs its steps however short the task is


class Method(nn.Module):
    """Keep all state in parameters, buffers, submodules or `get_extra_state`; buffers may be added or resized at any
    time. Draw from the global random streams: the loop seeds them before each hook."""

    needs: ClassVar[Needs] = Needs()
    distributed: ClassVar[bool] = False  # known to be right when a run has several processes
    capturable: ClassVar[bool] = False  # its steps can be replayed from a CUDA graph; subclasses must declare it again
    reads_training_data: ClassVar[bool] = True  # if not, none is encoded for it
    reads_all_data: ClassVar[bool] = False  # is handed every task so far, not only the current one
    isolates_tasks: ClassVar[bool] = False  # claims that old tasks' outputs never change
    rewrites_weights: ClassVar[bool] = False  # changes the model in start_task or end_task, by design
    exclusive: ClassVar[bool] = False  # takes the network over, so that another method would act on the wrong one
    combines_with_any: ClassVar[bool] = False  # even with an exclusive method
    switches: ClassVar[tuple[str, ...]] = ("strength", "memory_size")  # with those it has at 0, it does nothing
    learns_single_class_tasks: ClassVar[bool] = False  # even if the loss covers only the task's own classes
    known_in_cil: ClassVar[str | None] = None  # why it scores poorly in class-incremental learning, if it does
    known_in_dil: ClassVar[str | None] = None  # likewise, in domain-incremental learning

    context: Context

    @property
    def model(self) -> Model:
        return self.context.model

    @property
    def objective(self) -> Objective:
        return self.context.objective

    @property
    def task(self) -> int:
        """The task being learned, from 0."""
        return self.context.objective.task

    def auxiliary_data(self) -> dict[str, dict[str, Any]]:
        """Data sets beside the stream that this method reads: each one's options, by name."""
        return {}

    def set_up(self) -> None:
        """Check or prepare the model, once, before any data is encoded."""

    def grow(self) -> None:
        """Add this task's modules. It is replayed before a checkpoint loads, so it sees no data."""

    def start_task(self, samples: Samples) -> None:
        """Look at the task's data before training, with the model in evaluation mode."""

    def training_samples(self, samples: Samples) -> Samples:
        """What to train on."""
        return samples

    def phases(self, samples: Samples) -> Sequence[Phase]:
        """The stages of training for this task. It is called again on resuming, so it changes nothing."""
        return [Phase("train", samples)]

    def extend_batch(self, batch: Batch) -> Batch:
        """Add raw samples to the step's batch."""
        return batch

    def base_loss(self, step: Step) -> Tensor:
        """The forward pass on `step.batch`, which sets `step.output`, and the loss that other terms are added to."""
        step.output = self.objective.output(self.model, step.batch)
        return step.batch.mean(self.objective.loss(step.output, step.batch))

    def loss(self, step: Step, loss: Tensor) -> Tensor:
        """The loss so far, with this method's terms."""
        return loss

    def adjust_gradients(self, step: Step) -> None:
        """Change `.grad` before the optimizer steps. Gradients are unscaled and already averaged over processes."""

    def after_step(self, step: Step) -> None:
        """Follow or correct the optimizer's step."""

    def step_kind(self, step: Step) -> Hashable:
        """Whatever makes this step's arithmetic differ from other steps'. FLOPs are counted once for each kind."""
        return None

    def end_task(self, samples: Samples) -> None:
        """Keep what later tasks need, with the model in evaluation mode."""

    def predict(self, batch: Batch) -> Tensor | None:
        """Predictions for an unlabelled batch; None if this method cannot answer for its task."""
        return self.objective.predict(self.model, batch)

    def route(self, batch: Batch) -> Tensor | None:
        """The task that this method takes each unlabelled sample to be from, if it picks one."""
        return None

    @classmethod
    def overrides(cls, hook: str) -> bool:
        return getattr(cls, hook) is not getattr(Method, hook)


SOLE_HOOKS = {
    "training_samples": "what is trained on",
    "phases": "the stages of training",
    "base_loss": "the forward pass",
    "predict": "how to predict",
}
