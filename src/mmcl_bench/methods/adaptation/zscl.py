"""ZSCL (Zheng et al., 2023, arXiv:2303.06628): keeps a dual encoder's zero-shot ability while it is fine-tuned.

L = L_task + strength · (L_image + L_text) + weight_penalty · ‖θ − θ_start‖², where L_image and L_text distil the rows
and the columns of the original model's similarities between reference images and texts. A task ends at the mean of
θ_start and evenly spaced snapshots of its weights. Under LoRA, θ is the effective weight W₀ + BA.
"""

from typing import Any

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor

from mmcl_bench.config.challenges import AuxiliarySets
from mmcl_bench.data.samples import Samples
from mmcl_bench.methods.adaptation.reference import Reference
from mmcl_bench.methods.adaptation.weight_snapshot import WeightSnapshot, track_blended_weights
from mmcl_bench.methods.base import Method, Needs, Step
from mmcl_bench.objectives.base import Distillation


class ZSCL(Method):
    needs = Needs(backbone="dual encoder")
    distributed = True  # every process distils the whole reference batch, since a column's softmax spans it
    rewrites_weights = True
    switches = ("strength", "weight_penalty", "snapshots")
    averaged: Tensor  # how many sets of weights the mean holds

    def __init__(
        self,
        strength: NonNegativeFloat,
        reference: AuxiliarySets,
        temperature: PositiveFloat,
        weight_penalty: NonNegativeFloat,
        snapshots: NonNegativeInt,
    ) -> None:
        super().__init__()
        self.strength, self.weight_penalty, self.snapshots = strength, weight_penalty, snapshots
        self.distillation = Distillation(temperature=temperature)
        self.declared, self.reference = reference, Reference(list(reference))

    def auxiliary_data(self) -> dict[str, dict[str, Any]]:
        return self.declared

    def set_up(self) -> None:
        track_blended_weights(self.model)

    def grow(self) -> None:
        self.start, self.mean = WeightSnapshot(self.model), WeightSnapshot(self.model)
        self.register_buffer("averaged", torch.ones(()))

    def start_task(self, samples: Samples) -> None:
        if self.task == 0 and self.strength > 0:
            self.reference.embed(self.context)

    def loss(self, step: Step, loss: Tensor) -> Tensor:
        if self.strength == 0:
            return loss
        batch, original = self.reference.draw(self.context)
        # As in the authors' code, both are compared with the original model's text embeddings.
        texts = self.model.similarity_scale * self.reference.texts
        student, teacher = ((images @ texts.T).float() for images in (self.model.embed(batch, "image"), original))
        rows, columns = self.distillation.between(student, teacher), self.distillation.between(student.T, teacher.T)
        return loss + self.strength * self.distillation.temperature**2 * (rows.mean() + columns.mean())

    def adjust_gradients(self, step: Step) -> None:
        if self.weight_penalty > 0:
            self.start.add_distance_gradient(self.model, self.weight_penalty)

    def step_kind(self, step: Step) -> bool:
        """Whether the step ends with a snapshot."""
        return (step.index + 1) * self.snapshots // step.total > step.index * self.snapshots // step.total

    def after_step(self, step: Step) -> None:
        if self.step_kind(step):
            self.averaged += 1
            self.mean.interpolate_towards(self.model, 1 / self.averaged)

    def end_task(self, samples: Samples) -> None:
        if self.snapshots:
            self.mean.blend_into(self.model)
