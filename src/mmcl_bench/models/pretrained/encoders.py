"""Pretrained encoders of one modality, for any fusion."""

import json
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch.nn.functional as F
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from mmcl_bench.data.records import Array
from mmcl_bench.errors import UserError
from mmcl_bench.models.base import InputSpec, StagedEncoder
from mmcl_bench.models.pretrained.loading import Tuning, load_network, load_tokenizer, stem_key
from mmcl_bench.models.pretrained.pixels import Pixels
from mmcl_bench.models.pretrained.position_embeddings import precompute_interpolation
from mmcl_bench.models.pretrained.token_rows import TokenPadder
from mmcl_bench.models.pretrained.tower import PaddedTextTower, Tower
from mmcl_bench.models.pretrained.weights import locate_weights

_USUAL_IMAGE_SIZE = 224


class VisionTransformer(Tower):
    """ViT or DINOv2: the class token after the last norm."""

    requires_mask_argument = False  # DINOv2's blocks accept none in transformers 5.17

    def __init__(
        self,
        spec: InputSpec,
        pretrained: str,
        image_size: PositiveInt | None,
        lora_rank: NonNegativeInt,
        train_blocks: PositiveInt | None,
        revision: str | None = None,
    ) -> None:
        super().__init__()
        weights = locate_weights(pretrained, revision)
        network = load_network(weights, "vit", "dinov2")
        config = network.config
        self.is_dino, self.width = config.model_type == "dinov2", config.hidden_size
        size = image_size or (_USUAL_IMAGE_SIZE if self.is_dino else config.image_size)
        self.pixels = Pixels.of(weights, size, config.patch_size)
        precompute_interpolation(network.embeddings, config, size)
        self.set_up(weights, network, Tuning(spec.frozen, lora_rank, train_blocks), size)

    def embed(self, inputs: Tensor) -> Tensor:
        return self.network.embeddings(
            self.pixels(inputs), **{} if self.is_dino else {"interpolate_pos_encoding": True}
        )

    def blocks(self) -> nn.ModuleList:
        return self.network.encoder.layer if self.is_dino else self.network.layers

    def ends(self) -> Sequence[nn.Module]:
        return [self.network.layernorm]

    def pool(self, hidden: Tensor, real: Tensor | None) -> Tensor:
        return self.network.layernorm(hidden[:, 0])


class SentenceEncoder(PaddedTextTower):
    """A BERT such as MiniLM: the mean of its tokens."""

    def __init__(
        self,
        spec: InputSpec,
        pretrained: str,
        max_tokens: PositiveInt | None,
        lora_rank: NonNegativeInt,
        train_blocks: PositiveInt | None,
        revision: str | None = None,
    ) -> None:
        super().__init__()
        weights = locate_weights(pretrained, revision)
        network = load_network(weights, "bert")
        self.tokenizer, self.width = load_tokenizer(weights), network.config.hidden_size
        limit = network.config.max_position_embeddings
        self.padder = TokenPadder("texts", limit, f"backbone.text.max_tokens={limit}", max_tokens)
        self.set_up(weights, network, Tuning(spec.frozen, lora_rank, train_blocks), max_tokens)

    def embed(self, inputs: Tensor) -> Tensor:
        return self.network.embeddings(inputs)

    def blocks(self) -> nn.ModuleList:
        return self.network.encoder.layer

    def ends(self) -> Sequence[nn.Module]:
        return []

    def pool(self, hidden: Tensor, real: Any) -> Tensor:
        return (hidden * real[..., None]).sum(1) / real.sum(1, keepdim=True)


class WhisperEncoder(Tower):
    """The mean over time of Whisper's encoder, run on the clip's own length in place of Whisper's padded 30 s."""

    def __init__(
        self,
        spec: InputSpec,
        pretrained: str,
        lora_rank: NonNegativeInt,
        train_blocks: PositiveInt | None,
        revision: str | None = None,
    ) -> None:
        from transformers import WhisperFeatureExtractor

        super().__init__()
        weights = locate_weights(pretrained, revision)
        network = load_network(weights, "whisper").encoder
        weights.download_if_missing("preprocessor_config.json")
        self.spectrogram = WhisperFeatureExtractor.from_pretrained(weights.directory)
        self.sample_rate, self.width = spec.sample_rate, network.config.d_model
        if (seconds := spec.shape[0] / spec.sample_rate) > (limit := self.spectrogram.chunk_length):
            raise UserError(f"dataset.audio_seconds={seconds:g} exceeds Whisper's limit of {limit} seconds. Lower it.")
        self.set_up(weights, network, Tuning(spec.frozen, lora_rank, train_blocks), spec.sample_rate)

    def prepare(self, values: Array) -> Array:
        from scipy.signal import resample_poly

        rate = self.spectrogram.sampling_rate
        waves = resample_poly(values.astype(np.float32), rate, self.sample_rate, axis=1)
        return self.spectrogram(waves, sampling_rate=rate, max_length=waves.shape[1], return_tensors="np")[
            "input_features"
        ]

    def embed(self, inputs: Tensor) -> Tensor:
        frames = F.gelu(self.network.conv2(F.gelu(self.network.conv1(inputs)))).mT
        return frames + self.network.embed_positions.weight[: frames.shape[1]].detach()  # fixed sinusoids

    def blocks(self) -> nn.ModuleList:
        return self.network.layers

    def ends(self) -> Sequence[nn.Module]:
        return [self.network.layer_norm]

    def pool(self, hidden: Tensor, real: Tensor | None) -> Tensor:
        return self.network.layer_norm(hidden).mean(1)


class TimmEncoder(StagedEncoder):
    """Any timm model's pooled features. It is cached only when frozen, since timm's models share no block layout."""

    def __init__(
        self,
        spec: InputSpec,
        pretrained: str,
        image_size: PositiveInt | None,
        lora_rank: NonNegativeInt,
        train_blocks: None,
        revision: str | None = None,
    ) -> None:
        super().__init__()
        weights = locate_weights(pretrained, revision)
        import timm

        name = f"local-dir:{weights.directory}"
        try:
            config = json.loads((weights.directory / "config.json").read_bytes())["pretrained_cfg"]
            size = image_size or config["input_size"][-1]
            resized: dict[str, Any] = {"img_size": size} if config.get("fixed_input_size") else {}
            self.network = timm.create_model(name, pretrained=True, num_classes=0, **resized)
        except Exception as error:
            raise UserError(f"timm cannot load {pretrained}: {' '.join(str(error).split())[:200]}") from error
        self.pixels = Pixels(size, config["mean"], config["std"])
        self.width = cast(int, self.network.head_hidden_size)
        Tuning(spec.frozen, lora_rank, None).apply(self.network, [self.network])
        self.stem_key = stem_key(weights, size) if spec.frozen else None

    def stem(self, inputs: Tensor) -> Tensor:
        return self.network(self.pixels(inputs))

    def rest(self, stem_output: Tensor) -> Tensor:
        return stem_output
