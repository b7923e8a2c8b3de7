"""Methods that each break one invariant in a way that published code has, and two that break none."""

import os
from copy import deepcopy
from dataclasses import replace

import torch
from torch import nn

from mmcl_bench.api import Memory, Method, Needs, Phase, Update, freeze, frozen_copy


class Shrink(Method):
    """A sound method for the others to spoil."""

    def loss(self, step, loss):
        return loss + 0.01 * step.output.square().mean()


class VotesAcrossBatch(Shrink):
    def predict(self, batch):
        logits = super().predict(batch)
        return logits + logits.mean(0)


class RereadsOldTask(Shrink):
    def end_task(self, samples):
        self.old = samples

    def extend_batch(self, batch):
        return batch.mix(self.old.take(torch.arange(4))) if self.task else batch


class HidesSamples(Shrink):
    def end_task(self, samples):
        self.register_buffer("statistics", samples.take(torch.arange(4)).inputs["image"].flatten(1) / 255)


class UpdatesBatchNorm(Shrink):
    def end_task(self, samples):
        self.model.train()
        self.model(next(samples.chunks(16)))


class FreezesOnlyWeights(Shrink):
    def grow(self):
        self.model.encoders.requires_grad_(self.task == 0)


class CountsPredictions(Shrink):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def predict(self, batch):
        self.calls += 1
        return super().predict(batch)


class Unseeded(Method):
    def loss(self, step, loss):
        return loss + int.from_bytes(os.urandom(4)) / 2**32 * step.output.square().mean()


class StateOutsideStateDict(Method):
    anchors = None

    def end_task(self, samples):
        self.anchors = [parameter.detach().clone() for parameter in self.model.parameters()]

    def loss(self, step, loss):
        pairs = zip(self.model.parameters(), self.anchors or [], strict=False)
        return loss + sum((parameter - anchor).square().sum() for parameter, anchor in pairs)


class DetachedPenalty(Method):
    def loss(self, step, loss):
        return loss + step.output.detach().square().mean()


class IgnoresStrength(Shrink):
    def __init__(self, strength):
        super().__init__()


class Replays(Method):
    def __init__(self, memory_size):
        super().__init__()
        self.memory = Memory(memory_size)

    def extend_batch(self, batch):
        return batch.mix(self.memory.draw(8)) if len(self.memory) else batch

    def end_task(self, samples):
        self.memory.offer(self.spoil(next(samples.chunks(32))))

    def spoil(self, batch):
        return batch


class OneOfEachClassAtLeast(Replays):
    def __init__(self, memory_size):
        super().__init__(memory_size and max(memory_size, 6))


class StoresAugmented(Replays):
    def spoil(self, batch):
        return self.context.for_training(batch)


class MisalignsModalities(Replays):
    def spoil(self, batch):
        return replace(batch, inputs=batch.inputs | {"audio": batch.inputs["audio"].roll(1, 0)})


class ReplaysUnaugmented(Replays):
    def extend_batch(self, batch):
        return batch

    def loss(self, step, loss):
        if not len(self.memory):
            return loss
        old = self.memory.draw(8)
        return loss + self.objective.loss(self.objective.output(self.model, old), old).mean()


class UnreportedState(Shrink):
    notes = ()

    def end_task(self, samples):
        self.notes = torch.rand(5000).tolist()

    def get_extra_state(self):
        return self.notes

    def set_extra_state(self, state):
        self.notes = state


class MasksGradients(Method):
    """Zero gradients do not stop weight decay or BatchNorm."""

    needs = Needs(task_id=True)
    isolates_tasks = True

    def adjust_gradients(self, step):
        for parameter in self.model.encoders.parameters():
            parameter.grad *= self.task == 0


class ModelForEachTask(Method):
    """Sound: exact isolation, by growth."""

    needs = Needs(task_id=True)
    isolates_tasks = True

    def __init__(self):
        super().__init__()
        self.old = nn.ModuleList()

    def grow(self):
        if self.task:
            self.old.append(freeze(deepcopy(self.model)))

    def predict(self, batch):
        if (batch.task > self.task).any():
            return None
        outputs = torch.stack([model(batch) for model in (*self.old, self.model)])
        return outputs[batch.task, torch.arange(len(batch))]


class Adversarial(Method):
    """Sound: a second phase with two optimizers, a start action and a teacher, as a GAN or PackNet would have."""

    def __init__(self):
        super().__init__()
        self.generator, self.critic = nn.Linear(4, 64), nn.Linear(64, 1)

    def grow(self):
        self.previous = frozen_copy(self.generator)

    def phases(self, samples):
        updates = [
            Update("critic", self.critic, self.critic_loss),
            Update("generator", self.generator, self.fooling_loss),
        ]
        return [
            Phase("train", samples),
            Phase("gan", samples, updates=updates),
            Phase("retrain", samples, 0.5, self.prune),
        ]

    @torch.no_grad()
    def prune(self):
        self.model.classifier.weight.mul_(0.9)

    def critic_loss(self, step):
        return -self.fooling_loss(step) - self.critic(step.raw.inputs["image"].flatten(1) / 255).sigmoid().mean()

    def fooling_loss(self, step):
        return -self.critic(self.generator(torch.randn(8, 4))).sigmoid().mean()

    def loss(self, step, loss):
        return loss * (1 + self.previous(torch.randn(4)).detach().square().mean())
