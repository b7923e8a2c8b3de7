"""The LightningModule: a model, its methods, and the one place that runs backward and steps an optimizer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from mmcl_bench import ranks
from mmcl_bench.config.settings import Settings
from mmcl_bench.data.batch import Batch
from mmcl_bench.data.host_inputs import run_on_host
from mmcl_bench.evaluation.cost import CostMeter
from mmcl_bench.methods.base import Context, Method, Phase, Step, Update
from mmcl_bench.methods.shared.memory import Memory
from mmcl_bench.models.base import reloadable
from mmcl_bench.models.modes import evaluating
from mmcl_bench.objectives.base import Output
from mmcl_bench.objectives.by_task import objective_of
from mmcl_bench.randomness import seed_all, seed_torch
from mmcl_bench.scenarios.feed import Prepare
from mmcl_bench.scenarios.stream import Outline
from mmcl_bench.training.cuda_graph import StepGraphs, is_capturable
from mmcl_bench.training.optimizers import LearningRates, OptimizerStates
from mmcl_bench.training.plan import Parts
from mmcl_bench.training.schedule import Schedule
from mmcl_bench.training.state import restore, sha256, state_without

CPU = torch.device("cpu")


@dataclass
class Position:
    """The next step to take."""

    task: int = 0
    phase: int = 0
    step: int = 0

    @property
    def task_started(self) -> bool:
        return self.phase > 0 or self.step > 0


class Learner(pl.LightningModule):
    phase: Phase
    schedule: Schedule
    last_loss: Tensor
    prepare: Prepare
    shift_is_cached = True
    uses_cuda_graphs = False
    _graphs: StepGraphs | None = None

    def __init__(self, settings: Settings, parts: Parts, outline: Outline, device: torch.device) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.settings, self.make_optimizer = settings, parts.optimizer
        seed_all(CPU, settings.seed, "model")
        self.model = parts.model(outline, settings.dataset.sample_rate)
        self.objective = objective_of(outline, self.model, settings.train.candidates, settings.eval.candidates)
        self.context = Context(
            self.model, self.objective, outline, settings.train.augment, settings.train.batch_size, device
        )
        if device.type == "cuda":
            _use_channels_last(self.model)
        seed_all(CPU, settings.seed, "methods")
        self.methods: Sequence[Method] = cast(Any, nn.ModuleList(make() for make in parts.methods.values()))
        for method in self.methods:
            method.context = self.context
            method.set_up()
        self._forward = self.deciding("base_loss").base_loss
        self.is_capturable = is_capturable(self.methods, self.model)
        # A graph cannot reseed the device's generator, so a capturable step seeds it once, captured or not.
        self._reseeded_device = CPU if self.is_capturable else device
        self.position = Position()
        self.optimizer_states = OptimizerStates()
        self.meter = CostMeter(device)

    def deciding(self, hook: str) -> Method:
        """The method that has the last word on a hook that only one may override."""
        return next((method for method in self.methods if method.overrides(hook)), self.methods[0])

    def grow(self, task: int) -> None:
        self.objective.start(task)
        seed_all(self.context.device, self.settings.seed, "grow", task)
        for method in self.methods:
            method.grow()
        self.to(self.context.device)

    @contextmanager
    def looking(self, *purpose: str | int) -> Iterator[None]:
        """For work between steps: evaluation mode, and random streams that training does not share."""
        seed_all(self.context.device, self.settings.seed, *purpose, self.position.task)
        with evaluating(self):
            yield

    # State

    def weights_sha256(self) -> str:
        return sha256(state_without(self.model, reloadable(self.model)))

    def saved_state(self) -> dict[str, Any]:
        return state_without(self, reloadable(self.model))

    def restore_state(self, state: dict[str, Any], position: Position) -> None:
        for task in range(position.task + position.task_started):
            self.grow(task)
        restore(self, state, reloadable(self.model))
        self.position = position
        self.to(self.context.device)

    # Lightning

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets this some thirty times a step, and nn.Module would each time ask whether it is a parameter.
        if name == "_current_fx_name":
            self.__dict__[name] = value
        else:
            super().__setattr__(name, value)

    def configure_optimizers(self) -> list[Optimizer]:
        self._updates = self.phase.updates or [Update("model", self, self._objective_loss)]
        built = [
            self.optimizer_states.build(u.name, u.module, u.optimizer or self.make_optimizer) for u in self._updates
        ]
        self._rates = LearningRates(built)
        self._memories = [module for module in self.modules() if isinstance(module, Memory)]
        if self.uses_cuda_graphs and self._rates.are_on_device:
            self._graphs = StepGraphs(self._run_step, built)
        return built

    def finish_phase(self) -> None:
        """Release the gradients, activations and graphs of the last step."""
        self.zero_grad()
        self._graphs = None
        vars(self).pop("_step", None)

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, dataloader_idx: int) -> Batch:
        return batch if batch.device == device else batch.to(device)

    def training_step(self, batch: Batch, batch_idx: int) -> None:
        position, schedule = self.position, self.schedule
        step = Step(
            position.step, schedule.total, position.step < schedule.steps_per_pass, batch, batch, self._gradients
        )
        step.pass_progress = position.step % schedule.steps_per_pass / max(schedule.steps_per_pass - 1, 1)
        step.forward, step.samples, step.positions = self._output, len(schedule.samples), schedule.positions(step.index)
        self._rates.scale(schedule.learning_rate_factor(position.step))
        if self._reseeded_device != self.device:
            self._seed(self.device, "dropout", ranks.index())
        seed_all(self._reseeded_device, self.settings.seed, "step", position.task, position.phase, position.step)
        kind = (position.step > 0, len(batch), *(method.step_kind(step) for method in self.methods))
        with self.meter.step(position.task, position.phase, *kind, *(m.get_draw_size() for m in self._memories)):
            if self._graphs:
                fill_levels = ((len(memory), memory.is_full) for memory in self._memories)
                self.last_loss = self._graphs.run(step, (*kind, step.first_pass, *fill_levels))
                self.meter.cost.graph_steps += self._graphs.was_replayed
            else:
                self.last_loss = self._run_step(step)
        position.step += 1

    def _run_step(self, step: Step) -> Tensor:
        """Update the weights and return the loss. This is what a CUDA graph captures."""
        self._step, optimizers = step, self.optimizers()
        for update, optimizer in zip(
            self._updates, optimizers if isinstance(optimizers, list) else [optimizers], strict=True
        ):
            self._active = step.optimizer = optimizer.optimizer
            self._active.zero_grad()
            loss = update.loss(step)
            self.manual_backward(loss)
            optimizer.step()
        if not self.phase.updates:
            self._reseed("after step")
            for method in self.methods:
                method.after_step(step)
        return loss.detach()

    def _objective_loss(self, step: Step) -> Tensor:
        batch = step.raw
        for method in self.methods:
            batch = method.extend_batch(batch)
        # Separate streams, so that whatever a method draws, augmentation and dropout are those of its base method.
        self._reseed("augment")
        step.batch = self.context.for_training(batch)
        self._reseed("dropout", ranks.index())
        loss = self._forward(step)
        self._reseed("loss")
        for method in self.methods:
            loss = method.loss(step, loss)
        return loss

    def _output(self, batch: Batch) -> Output:
        """Only a method that takes the network over has another one than the model."""
        if not (method := self.deciding("base_loss")).exclusive:
            return self.objective.output(self.model, batch)
        method.base_loss(step := replace(self._step, batch=batch))
        return step.output

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        # Lightning leaves float16's loss scale in the gradients of a fused optimizer.
        if self._scaler is not None and getattr(optimizer, "_step_supports_amp_scaling", False):
            self._scaler.unscale_(optimizer)
        if not self.phase.updates:
            for method in self.methods:
                method.adjust_gradients(self._step)
        if limit := self.settings.trainer.get("gradient_clip_val"):
            nn.utils.clip_grad_norm_(self._trained, limit)

    def _gradients(self, loss: Tensor) -> dict[nn.Parameter, Tensor]:
        scale = None if self._scaler is None else self._scaler.scale(torch.ones_like(loss))
        found = torch.autograd.grad(loss, self._trained, scale, retain_graph=True, materialize_grads=True)
        # After a float16 overflow there is no gradient to give.
        gradients = list(found) if scale is None else [(gradient / scale).nan_to_num(0, 0, 0) for gradient in found]
        if ranks.count() > 1:
            gradients = [(gradient / ranks.count()).contiguous() for gradient in gradients]
            ranks.add_up(gradients)
        return dict(zip(self._trained, gradients, strict=True))

    @property
    def _trained(self) -> list[nn.Parameter]:
        return [parameter for group in self._active.param_groups for parameter in group["params"]]

    @property
    def _scaler(self) -> torch.amp.GradScaler | None:
        return getattr(self.trainer.precision_plugin, "scaler", None)

    def _reseed(self, *purpose: str | int) -> None:
        run_on_host(partial(self._seed, self._reseeded_device, *purpose))

    def _seed(self, device: torch.device, *purpose: str | int) -> None:
        position = self.position
        seed_torch(device, self.settings.seed, *purpose, position.task, position.phase, position.step)


def _use_channels_last(model: nn.Module) -> None:
    """cuDNN would otherwise transpose each convolution's weights in every step."""
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
