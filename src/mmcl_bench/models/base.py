"""What every encoder and every model provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, cast

from torch import Tensor, nn

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.records import Array
from mmcl_bench.models.packing import Packing

PAD = -1  # fills a row of tokens after its end


@dataclass(frozen=True)
class InputSpec:
    shape: list[int]  # of one decoded item
    sample_rate: int
    frozen: bool = False
    max_text_tokens: int = 0  # the most words and symbols in any text of the stream
    statistics: dict[str, list[float]] | None = None  # a feature modality's "mean" and "scale", flattened


class Encoder(nn.Module):
    """Built from an InputSpec; maps a batch of one modality to (N, width) features."""

    width: int

    def prepare(self, values: Array) -> Array:
        """Work that is done once for each decoded item, such as tokenising."""
        return values


class StagedEncoder(Encoder, ABC):
    """An encoder whose first stage never changes, so that its output can be cached."""

    stem_key: str | None  # of everything that decides the stem's output; None if the whole encoder trains
    takes_stem_output = False
    keeps_inputs = False  # its inputs are needed too, so the cache hands out each packed with the stem's output
    packing: Packing | None = None

    @abstractmethod
    def stem(self, inputs: Tensor) -> Tensor: ...

    @abstractmethod
    def rest(self, stem_output: Tensor) -> Tensor: ...

    def forward(self, inputs: Tensor) -> Tensor:
        return self.rest(inputs if self.takes_stem_output else self.stem(inputs))


class Model(nn.Module, ABC):
    """A model implements the methods of the objectives that it lists."""

    objectives: ClassVar[tuple[str, ...]] = ("classify",)
    encoders: nn.ModuleDict

    def __call__(self, batch: Batch) -> Tensor:
        """A prompt method adds itself to the model as its `prompter`, and gives the logits from then on."""
        prompter = self._modules.get("prompter")
        return super().__call__(batch) if prompter is None else prompter(batch)

    def encoder(self, modality: str) -> Encoder:
        return cast(Encoder, self.encoders[modality])

    def prepare(self, modality: str, values: Array) -> Array:
        """Decoded items as the model takes them. The modality "answer" gives rows of tokens."""
        return self.encoder(modality).prepare(values)

    def prepare_constants(self, prepare: Callable[[str, Array], Array]) -> None:
        """Prepare inputs of the model's own, such as class names, in the way that the data is."""

    @abstractmethod
    def features(self, batch: Batch) -> Tensor:
        """One vector for each sample, from all of its modalities."""

    def forward(self, batch: Batch) -> Tensor:
        """classify: logits for every class of the stream."""
        raise NotImplementedError

    # retrieve
    similarity_scale: float

    def embed(self, batch: Batch, modality: str) -> Tensor:
        """retrieve: unit vectors in the space that images and texts share."""
        raise NotImplementedError

    def answer_logits(self, batch: Batch, answer: Tensor) -> Tensor:
        """generate: (N, L, vocabulary) logits for each token of the answer, given the ones before it."""
        raise NotImplementedError

    def generate(self, batch: Batch) -> Tensor:
        """generate: each sample's answer, as a row of tokens."""
        raise NotImplementedError

    def answer_texts(self, tokens: Tensor) -> list[str]:
        raise NotImplementedError


def freeze[M: nn.Module](module: M) -> M:
    """No gradients, and evaluation mode for good, so that BatchNorm's statistics are frozen too."""
    module.requires_grad_(False).eval()
    module.train = partial(_ignore_mode, module)  # type: ignore[method-assign]  # a bound method cannot be unpickled
    return module


def _ignore_mode[M: nn.Module](module: M, mode: bool = True) -> M:
    return module


def mark_reloadable(module: nn.Module) -> None:
    """Say that building the model again restores this module's frozen parameters, so checkpoints leave them out."""
    for parameter in module.parameters():
        vars(parameter)["reloadable"] = not parameter.requires_grad


def reloadable(model: nn.Module) -> list[Tensor]:
    return [
        parameter
        for parameter in model.parameters()
        if vars(parameter).get("reloadable") and not parameter.requires_grad
    ]
