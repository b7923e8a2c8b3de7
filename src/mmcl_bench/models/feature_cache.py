"""What a frozen stem gives for an unchanged input is computed once, and shared by every task, method and job."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch

from mmcl_bench.config.sources import package_digest, plugin_digest
from mmcl_bench.data.cache import cached_folder, read_array, write_array
from mmcl_bench.data.records import Array
from mmcl_bench.data.table import Column
from mmcl_bench.hashing import digest
from mmcl_bench.models.base import Model, StagedEncoder
from mmcl_bench.models.packing import Packing
from mmcl_bench.results.identity import flatten
from mmcl_bench.scenarios.feed import Prepare

_CHUNK = 32  # fixed, because a batch's shape affects rounding


@dataclass
class FeatureCache:
    folder: Path
    device: torch.device
    precision: Callable[[], AbstractContextManager[None]]
    conditions: str  # the precision and the kind of device
    announce: Callable[[str, int], None]  # a modality and how many of its items are about to be encoded
    backbone: Mapping[str, Any] = field(default_factory=dict)  # the config that the model was built from

    def attach(self, model: Model, changing: Collection[str]) -> Prepare:
        """Switch the model to cached inputs wherever it can, and return how to prepare its columns.

        A modality that is `changing`, as by augmentation, goes through its whole encoder in every step.
        """
        for encoder in _cacheable(model, changing).values():
            encoder.takes_stem_output = not encoder.keeps_inputs
        prepare = self.preparer(model, changing)
        model.prepare_constants(lambda modality, values: prepare(modality, Column.of(values)))
        return prepare

    def preparer(self, model: Model, changing: Collection[str]) -> Prepare:
        """How to prepare columns for an attached model, where only these modalities change, as in evaluation.

        An encoder that keeps its inputs takes them plain or packed, so it is served even if training augments them.
        """
        served = {
            modality: encoder
            for modality, encoder in _cacheable(model, changing).items()
            if encoder.keeps_inputs or encoder.takes_stem_output
        }
        return Prepare(partial(self._prepare_column, model, served), tuple(served))

    def _prepare_column(self, model: Model, served: dict[str, StagedEncoder], modality: str, column: Column) -> Array:
        if (encoder := served.get(modality)) is None:
            return model.prepare(modality, column.values)
        features = self._load_or_write(self._encode_chunks(encoder, modality, column), encoder, modality, column)
        if not encoder.keeps_inputs:
            return features
        encoder.packing = packing = Packing.of(encoder.prepare(column.values[:1]), features.shape[1])
        chunks = (packing.pack(features[rows], inputs) for rows, inputs in _prepare_chunks(encoder, modality, column))
        return self._load_or_write(chunks, encoder, modality, column, "packed", packing.item_shape)

    def _encode_chunks(self, encoder: StagedEncoder, modality: str, column: Column) -> Iterator[Array]:
        self.announce(modality, len(column.values))
        for _, inputs in _prepare_chunks(encoder, modality, column):
            with torch.no_grad(), self.precision():
                output = encoder.stem(torch.from_numpy(inputs).to(self.device))
            yield output.float().cpu().numpy()

    def _load_or_write(
        self, chunks: Iterator[Array], encoder: StagedEncoder, modality: str, column: Column, *layout: object
    ) -> Array:
        """Return the cache entry for `column`. `chunks` is consumed only on a cache miss."""
        code = package_digest("models"), torch.__version__, self._describe_plugins(modality)
        key = digest(layout, encoder.stem_key, column.digest, self.conditions, *code)
        directory = cached_folder(
            self.folder / key[:32], lambda new: write_array(new / "features.npy", len(column.values), chunks)
        )
        return read_array(directory / "features.npy")

    def _describe_plugins(self, modality: str) -> object:
        """Return the source digests and options of the plug-ins that build the `modality` encoder, or None.

        A plug-in that subclasses or modifies a built-in encoder inherits its `stem_key`.
        """
        # A built-in model passes only the modality's own node to the encoder.
        is_scoped = modality in self.backbone and plugin_digest(self.backbone["_target_"]) is None
        options = flatten(self.backbone[modality] if is_scoped else self.backbone)
        digests = {key: plugin_digest(value) for key, value in options.items() if key.endswith("_target_")}
        return (digests, options) if any(digests.values()) else None


def _cacheable(model: Model, changing: Collection[str]) -> dict[str, StagedEncoder]:
    return {
        modality: encoder
        for modality, encoder in model.encoders.items()
        if isinstance(encoder, StagedEncoder) and encoder.stem_key and modality not in changing
    }


def _prepare_chunks(encoder: StagedEncoder, modality: str, column: Column) -> Iterator[tuple[slice, Array]]:
    # Texts are tokenized together, so that every chunk is padded to the same width.
    tokens = encoder.prepare(column.values) if modality == "text" else None
    for start in range(0, len(column.values), _CHUNK):
        rows = slice(start, start + _CHUNK)
        inputs = encoder.prepare(column.values[rows]) if tokens is None else tokens[rows]
        yield rows, column.shift(inputs) if column.shift else inputs
