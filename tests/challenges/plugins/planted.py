"""Generated data and methods whose diagnostics are known in advance."""

import numpy as np
import torch

from mmcl_bench.api import Method, Records
from mmcl_bench.config.challenges import AuxiliarySets


def read(split, draw=0):
    """Six classes. `signal` is the class's own corner plus a little noise; `noise` has nothing to do with the class."""
    random = np.random.default_rng([draw, split == "test"])
    labels = np.arange(6).repeat(40)
    signal = 3 * np.eye(6)[labels] + 0.1 * random.standard_normal((240, 6))
    return Records({"signal": signal, "noise": random.standard_normal((240, 6))}, labels)


class Turn(Method):
    """Trains on the first task only; after the second, turns the chosen sides of the shared space by a right angle."""

    rewrites_weights = True

    def __init__(self, sides: list[str]):
        super().__init__()
        self.sides = sides

    def phases(self, samples):
        return [] if self.task else super().phases(samples)

    @torch.no_grad()
    def end_task(self, samples):
        for side in self.sides if self.task else ():
            for parameter in self.model.projections[side].parameters():
                first, second = parameter.chunk(2)
                parameter.copy_(torch.cat([-second, first]))


class Route(Method):
    """Sends the first class of every task to the first task, and splits its batches by route."""

    def route(self, batch):
        label = batch.inputs["signal"].argmax(1)
        return label // 2 * (label % 2)

    def predict(self, batch):
        routes, logits = self.route(batch), torch.zeros(len(batch), 6)
        for route in routes.unique():
            rows = (routes == route).nonzero()[:, 0]
            logits[rows] = self.model(batch.take(rows))
        return logits


class Declare(Method):
    def __init__(self, reference: AuxiliarySets):
        super().__init__()
        self.reference = reference

    def auxiliary_data(self):
        return self.reference

    def loss(self, step, loss):
        batches = (samples.take(torch.arange(4)) for samples in self.context.auxiliary.values())
        return loss + sum(self.model(batch).square().mean() for batch in batches)
