"""An encoder for each modality, a fusion module and a head for each objective."""

from collections.abc import Callable
from typing import Annotated, Literal, cast

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.records import Array
from mmcl_bench.models.base import Encoder, InputSpec, Model, StagedEncoder, freeze
from mmcl_bench.models.decoder import ByteDecoder
from mmcl_bench.models.fusion import FUSIONS
from mmcl_bench.models.linear import Linear
from mmcl_bench.scenarios.stream import Outline

EncoderFactory = Callable[[InputSpec], Encoder]


def encoded(modality: str) -> str:
    """The name under which a batch may give a modality's features in place of its inputs."""
    return f"encoded {modality}"


class FusedModel(Model):
    objectives = ("classify", "retrieve", "generate")
    similarity_scale = 20.0

    def __init__(
        self,
        outline: Outline,
        sample_rate: int,
        image: EncoderFactory,
        audio: EncoderFactory,
        text: EncoderFactory,
        features: EncoderFactory,
        fusion: Literal["concat", "gated", "attention"],
        fusion_width: Annotated[int, Field(ge=4)],
        frozen: bool,
        decoder: Callable[[int, int], ByteDecoder],
        pretrained: str | None = None,  # the pretrained encoders' nodes read these five
        revision: str | None = None,
        image_size: PositiveInt | None = None,
        lora_rank: NonNegativeInt = 0,
        train_blocks: PositiveInt | None = None,
        xavier_init: bool = False,
    ) -> None:
        super().__init__()
        factories = {"image": image, "audio": audio, "text": text}
        self.modalities = list(outline.shapes)
        encoders = [
            factories.get(name, features)(
                InputSpec(shape, sample_rate, frozen, outline.max_text_tokens, outline.feature_statistics.get(name))
            )
            for name, shape in outline.shapes.items()
        ]
        self.encoders = nn.ModuleDict(zip(self.modalities, map(freeze, encoders) if frozen else encoders, strict=True))  # type: ignore[arg-type]
        # On an accelerator these encode absent rows too, which costs less than the synchronization that skips them.
        self._encodes_absent_rows = {
            name
            for name, encoder in self.encoders.items()
            if not any(isinstance(module, StagedEncoder | _BatchNorm) for module in encoder.modules())
        }
        self.fusion = FUSIONS[fusion]([encoder.width for encoder in encoders], fusion_width)
        width = cast(int, self.fusion.width)
        if "classify" in outline.objectives:
            self.classifier = Linear(width, len(outline.class_names))
        if "retrieve" in outline.objectives:
            self.projections = nn.ModuleDict(
                {name: Linear(self.encoder(name).width, fusion_width) for name in ("image", "text")}
            )
        if "generate" in outline.objectives:
            self.decoder = decoder(width, outline.max_answer_bytes)
        for layer in self.modules():
            if xavier_init and isinstance(layer, Linear):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    def head_parameters(self) -> list[str]:
        """The names of those in the layers that give the objectives' outputs."""
        heads = ("classifier.", "projections.", "decoder.head.")
        return [name for name, _ in self.named_parameters() if name.startswith(heads)]

    def prepare(self, modality: str, values: Array) -> Array:
        return self.decoder.prepare(values) if modality == "answer" else super().prepare(modality, values)

    def encode(self, batch: Batch, modality: str) -> Tensor:
        """One modality's features. Rows where it is absent hold nothing meaningful."""
        encoder = self.encoder(modality)
        if encoded(modality) in batch.inputs:
            return batch.inputs[encoded(modality)]
        if modality not in batch.inputs:
            return torch.zeros(len(batch), encoder.width, device=batch.device)
        inputs, present = batch.inputs[modality], batch.present.get(modality)
        if present is None or not encoder.training or (not inputs.is_cpu and modality in self._encodes_absent_rows):
            return encoder(inputs)
        # Placeholders for absent items must stay out of BatchNorm's statistics.
        features = torch.zeros(len(batch), encoder.width, device=batch.device)
        rows = present.nonzero()[:, 0]
        return features.index_copy(0, rows, encoder(inputs[rows]).float()) if len(rows) else features

    def features(self, batch: Batch) -> Tensor:
        present = {}
        for k, modality in enumerate(self.modalities):
            name = encoded(modality) if encoded(modality) in batch.inputs else modality
            if name in batch.present:
                present[k] = batch.present[name]
            elif name not in batch.inputs:
                present[k] = torch.zeros(len(batch), dtype=torch.bool, device=batch.device)
        return self.fusion([self.encode(batch, modality) for modality in self.modalities], present)

    def forward(self, batch: Batch) -> Tensor:
        return self.classifier(self.features(batch))

    def embed(self, batch: Batch, modality: str) -> Tensor:
        return F.normalize(self.projections[modality](self.encode(batch, modality)).float())

    def answer_logits(self, batch: Batch, answer: Tensor) -> Tensor:
        return self.decoder(self.features(batch), answer)

    def generate(self, batch: Batch) -> Tensor:
        return self.decoder.generate(self.features(batch))

    def answer_texts(self, tokens: Tensor) -> list[str]:
        return self.decoder.texts(tokens)
