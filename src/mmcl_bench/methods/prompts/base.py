"""What the prompt methods share: a frozen query for each sample, and a forward pass under the prompt that it picks."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Annotated, cast

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeInt
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.samples import Samples
from mmcl_bench.errors import UserError
from mmcl_bench.methods.base import Method, Needs, Step
from mmcl_bench.models.base import freeze
from mmcl_bench.models.fused import FusedModel
from mmcl_bench.models.pretrained.dual import DualEncoder
from mmcl_bench.models.pretrained.tower import Tower
from mmcl_bench.models.prompting import Prompt, Promptable, prompted

Blocks = Annotated[list[NonNegativeInt], Field(min_length=1)]


class PromptMethod(Method, ABC):
    """It becomes part of the model, so a teacher copies its prompts and a penalty covers them.

    It sees all the model's transformers as one: prompts are `width` wide and queries `query_width`.
    """

    needs = Needs(objectives=("classify",), frozen_backbone=True, backbone="pretrained")
    distributed = True
    prefixed_blocks: Sequence[int] = ()
    origin: Tensor  # what prompt tokens are measured from

    @abstractmethod
    def add_prompts(self) -> None:
        """Make the parameters for this task."""

    @abstractmethod
    def prompt(self, batch: Batch) -> Prompt: ...

    def prefixed(self, prefixes: Iterable[Tensor]) -> Prompt:
        """Return a prompt with one of `prefixes` for each of `prefixed_blocks`."""
        return Prompt(prefixes=dict(zip(self.prefixed_blocks, prefixes, strict=True)))

    def head(self, features: Tensor, batch: Batch) -> Tensor:
        model = cast(FusedModel | DualEncoder, self.model)
        return model.logits(features) if isinstance(model, DualEncoder) else model.classifier(features)

    def set_up(self) -> None:
        encoders = {modality: self.model.encoder(modality) for modality in self.context.outline.shapes}
        self.towers = {modality: encoder for modality, encoder in encoders.items() if isinstance(encoder, Tower)}
        if not self.towers:
            raise UserError(
                f"Prompts need a pretrained transformer for {' or '.join(encoders)}. Use backbone=dinov2 or vit for "
                "images, minilm for text, whisper for audio, or fusion for several modalities."
            )
        for tower in self.towers.values():
            tower.accept_prompts()
        fusion = [module for module in self.model.children() if isinstance(module, Promptable)]
        self.transformers: list[Promptable] = [*self.towers.values(), *fusion]
        self.width = sum(transformer.token_width for transformer in self.transformers)
        shared = isinstance(self.model, DualEncoder)  # its texts are embedded in its images' space
        self.feature_widths = {name: self.model.encoder("image" if shared else name).width for name in self.towers}
        self.query_width = sum(self.feature_widths.values())
        self._queries = WeakIdKeyDictionary()
        self._check_blocks()

    def _check_blocks(self) -> None:
        depth, blocks = max(transformer.depth for transformer in self.transformers), list(self.prefixed_blocks)
        if len(set(blocks)) < len(blocks) or min(blocks, default=0) >= depth:
            raise UserError(f"The method puts prompts in blocks {blocks}. Name each once, from 0 to {depth - 1}.")

    def grow(self) -> None:
        if self.task == 0:
            self._join_model()
        elif isinstance(self.model, FusedModel):
            freeze(self.model.fusion)  # it is not pretrained, so the first task stands in for that
        self.latest = self.task  # a teacher's copy has no prompts for later ones
        self.add_prompts()
        for parameter in self.parameters():
            parameter.requires_grad &= parameter.numel() > 0  # at length 0 only the heads train

    def _join_model(self) -> None:
        if hasattr(self.model, "prompter"):
            raise UserError("Two prompt methods cannot be combined. Choose another add-on.")
        self.model.prompter = self
        if isinstance(self.model, FusedModel):
            # As in L2P's code. A task trains only its own rows, so no later step would remove their random start.
            for parameter in self.model.classifier.parameters():
                nn.init.zeros_(parameter)

    @torch.no_grad()
    def start_task(self, samples: Samples) -> None:
        """Prompt tokens start near the mean input token, because tokens unlike any input upset a pretrained model."""
        if self.task == 0 and not self.prefixed_blocks:
            batch = samples.take(torch.randperm(len(samples))[: self.context.batch_size])
            self.register_buffer("origin", torch.zeros(self.width, device=batch.device))
            parts = self.origin.split([transformer.token_width for transformer in self.transformers])
            for part, (modality, tower) in zip(parts, self.towers.items(), strict=False):
                if (rows := batch.presence(modality)).any():
                    part += tower.mean_token(batch.inputs[modality][rows])

    def forward(self, batch: Batch) -> Tensor:
        with prompted(self.transformers, self.prompt(batch)):
            features = self.model.features(batch)
        return self.head(features, batch)

    def after_step(self, step: Step) -> None:
        self._queries.clear()

    def query(self, batch: Batch) -> Tensor:
        """A unit vector: the directions of `frozen_features`, side by side."""
        return F.normalize(torch.cat(list(self.frozen_features(batch).values()), dim=1))

    @torch.no_grad()
    def frozen_features(self, batch: Batch) -> dict[str, Tensor]:
        """Each tower's features without prompts, as unit vectors; zero where the modality is absent.

        They come from the feature cache, or for augmented inputs from one pass that serves the whole step.
        """
        if batch not in self._queries:
            self._queries[batch] = {
                modality: F.normalize(tower(batch.inputs[modality]).float()) * batch.presence(modality)[:, None]
                if modality in batch.inputs
                else torch.zeros(len(batch), self.feature_widths[modality], device=batch.device)
                for modality, tower in self.towers.items()
            }
        return self._queries[batch]


class RoutedPromptMethod(PromptMethod):
    """It has prompts for each task, and picks the task of a sample that does not say."""

    @abstractmethod
    def route(self, batch: Batch) -> Tensor: ...

    def tasks_of(self, batch: Batch) -> Tensor:
        if "task" not in batch.fields:
            return self.route(batch)
        return batch.task.clamp(max=self.latest)  # a task still to come gets the latest prompts


def small_random(*shape: int) -> nn.Parameter:
    """As L2P and DualPrompt start their prompts and keys."""
    return nn.Parameter(torch.rand(shape) / 100)


def add_and_freeze_earlier(parameters: nn.ParameterList, new: Tensor) -> None:
    parameters.requires_grad_(False).append(nn.Parameter(new.detach().clone()))


def pick(table: Tensor, choices: Tensor) -> Tensor:
    """`table[choices]`, but with a gradient that does not depend on the order in which threads finish."""
    return F.embedding(choices, table.flatten(1)).unflatten(-1, table.shape[1:])
