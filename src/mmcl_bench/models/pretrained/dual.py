"""CLIP and SigLIP: an image tower and a text tower that share a space. Classes are matched by their prompts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.records import Array
from mmcl_bench.errors import UserError
from mmcl_bench.models.base import PAD, InputSpec, Model
from mmcl_bench.models.pretrained.loading import Tuning, load_network, load_tokenizer
from mmcl_bench.models.pretrained.pixels import Pixels
from mmcl_bench.models.pretrained.position_embeddings import precompute_interpolation
from mmcl_bench.models.pretrained.token_rows import TokenPadder
from mmcl_bench.models.pretrained.tower import PaddedTextTower, TextTower, Tower
from mmcl_bench.models.pretrained.weights import Weights, locate_weights
from mmcl_bench.scenarios.stream import Outline

_DIGITS = 10
_MAX_PROMPTS_WITHOUT_CHECKPOINTING = 256


def _side(network: Any, name: str, projection: str) -> nn.Module:
    """One tower of the network, with CLIP's projection."""
    return nn.ModuleDict({"body": getattr(network, name), "projection": getattr(network, projection, nn.Identity())})


class _ImageTower(Tower):
    def __init__(self, weights: Weights, network: Any, tuning: Tuning, image_size: int | None) -> None:
        super().__init__()
        config = network.config.vision_config
        self.is_clip = network.config.model_type == "clip"
        self.width = network.config.projection_dim if self.is_clip else config.hidden_size
        self.pixels = Pixels.of(weights, image_size or config.image_size, config.patch_size)
        precompute_interpolation(network.vision_model.embeddings, config, self.pixels.size)
        self.set_up(weights, _side(network, "vision_model", "visual_projection"), tuning, self.pixels.size)

    def embed(self, inputs: Tensor) -> Tensor:
        hidden = self.network.body.embeddings(self.pixels(inputs), interpolate_pos_encoding=True)
        return self.network.body.pre_layrnorm(hidden) if self.is_clip else hidden

    def blocks(self) -> nn.ModuleList:
        return self.network.body.encoder.layers

    def ends(self) -> Sequence[nn.Module]:
        return [self.network.body.post_layernorm, self.network.projection if self.is_clip else self.network.body.head]

    def pool(self, hidden: Tensor, real: Tensor | None) -> Tensor:
        norm, head = self.ends()
        return head(norm(hidden[:, 0] if self.is_clip else hidden))


class _TextSide(TextTower):
    def __init__(self, weights: Weights, network: Any, tuning: Tuning, truncate_text: bool) -> None:
        super().__init__()
        self.tokenizer = load_tokenizer(weights)
        limit = network.config.text_config.max_position_embeddings
        truncate_to = limit if truncate_text else None
        self.padder = TokenPadder("texts", limit, "backbone.truncate_text=true", truncate_to, min_width=limit)
        self.set_up(weights, _side(network, "text_model", "text_projection"), tuning, truncate_text)

    def embed(self, inputs: Tensor) -> Tensor:
        return self.network.body.embeddings(inputs)

    def blocks(self) -> nn.ModuleList:
        return self.network.body.encoder.layers


class _SiglipText(_TextSide):
    def prepare(self, values: Array) -> Array:
        # SigLIP was trained on full-length padding with no mask, and fails without it.
        rows = super().prepare(values)
        return np.where(rows == PAD, self.tokenizer.pad_token_id, rows)

    def ends(self) -> Sequence[nn.Module]:
        return [self.network.body.final_layer_norm, self.network.body.head]

    def pool(self, hidden: Tensor, real: Tensor | None) -> Tensor:
        return nn.Sequential(*self.ends())(hidden[:, -1])


class _ClipText(_TextSide, PaddedTextTower):
    def attention_mask(self, real: Any) -> Tensor:
        return torch.ones(real.shape[1], real.shape[1], dtype=torch.bool, device=real.device).tril()

    def ends(self) -> Sequence[nn.Module]:
        return [self.network.body.final_layer_norm, self.network.projection]

    def pool(self, hidden: Tensor, real: Any) -> Tensor:
        return nn.Sequential(*self.ends())(hidden[torch.arange(len(hidden), device=hidden.device), real.sum(1) - 1])


class DualEncoder(Model):
    objectives = ("classify", "retrieve")
    class_inputs: Tensor

    def __init__(
        self,
        outline: Outline,
        sample_rate: int,
        pretrained: str,
        image_size: PositiveInt | None,
        frozen: bool,
        lora_rank: NonNegativeInt,
        train_blocks: PositiveInt | None,
        train_text: bool,
        truncate_text: bool = False,
        revision: str | None = None,
    ) -> None:
        super().__init__()
        if others := outline.shapes.keys() - {"image", "text"}:
            raise UserError(
                f"This backbone has no encoder for {min(others)}. Use dataset.modalities=[image], or backbone=fusion."
            )
        numbered = [
            name
            for name, prompt in zip(outline.class_names, outline.class_prompts, strict=True)
            if name.isdigit() and name in prompt
        ]
        if len(set(numbered)) > _DIGITS:
            raise UserError(
                "This backbone matches classes by name, but they have only numbers. Name them in dataset.class_phrases."
            )
        weights = locate_weights(pretrained, revision)
        network = load_network(weights, "clip", "siglip")
        tuning = Tuning(frozen, lora_rank, train_blocks)
        text_tower = _ClipText if network.config.model_type == "clip" else _SiglipText
        towers = (
            _ImageTower(weights, network, tuning, image_size),
            text_tower(weights, network, replace(tuning, frozen=frozen or not train_text), truncate_text),
        )
        self.encoders = nn.ModuleDict(dict(zip(("image", "text"), towers, strict=True)))
        self.similarity_scale = float(network.logit_scale.detach().exp())
        self.has_class_token = network.config.model_type == "clip"
        self.prompts = outline.class_prompts
        # Every step encodes all class prompts, since distillation and replay also read other tasks' logits.
        towers[1].checkpoints_activations = len(self.prompts) > _MAX_PROMPTS_WITHOUT_CHECKPOINTING
        self.prepare_constants(self.prepare)

    def prepare_constants(self, prepare: Callable[[str, Array], Array]) -> None:
        if self.prompts:
            device = next(self.parameters()).device
            self.register_buffer(
                "class_inputs", torch.tensor(prepare("text", np.array(self.prompts)), device=device), persistent=False
            )

    def embed(self, batch: Batch, modality: str) -> Tensor:
        return F.normalize(self.encoder(modality)(batch.inputs[modality]).float())

    def features(self, batch: Batch) -> Tensor:
        """The mean direction of the modalities present."""
        embeddings = {modality: self.embed(batch, modality) for modality in batch.inputs}
        present = [
            x * batch.present[modality][:, None] if modality in batch.present else x
            for modality, x in embeddings.items()
        ]
        return F.normalize(torch.stack(present).sum(0))

    def forward(self, batch: Batch) -> Tensor:
        return self.logits(self.features(batch))

    def logits(self, features: Tensor) -> Tensor:
        return self.similarity_scale * features @ self.embed(Batch({"text": self.class_inputs}), "text").T

    def trained_blocks(self) -> list[Any]:
        towers = [cast(Tower, tower) for tower in self.encoders.values()]
        return [block for tower in towers if not tower.frozen for block in list(tower.blocks())[tower.cut :]]


def image_tower(
    spec: InputSpec,
    pretrained: str,
    image_size: PositiveInt | None,
    lora_rank: NonNegativeInt,
    train_blocks: PositiveInt | None,
    revision: str | None = None,
) -> Tower:
    """CLIP's or SigLIP's image tower alone, for a fusion."""
    weights = locate_weights(pretrained, revision)
    return _ImageTower(
        weights, load_network(weights, "clip", "siglip"), Tuning(spec.frozen, lora_rank, train_blocks), image_size
    )
