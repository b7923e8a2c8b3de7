"""Data sets beside the stream: those that a method declares, and the probes, which nothing trains on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import sha256
from itertools import product
from typing import Any, cast

import numpy as np
import torch
from pydantic import ValidationError

from mmcl_bench.config.choices import BUILT_IN, choices
from mmcl_bench.config.compose import compose
from mmcl_bench.config.settings import DatasetSettings, Settings
from mmcl_bench.config.sources import activate_plugins
from mmcl_bench.data.load import Dataset, load_datasets
from mmcl_bench.data.samples import Samples
from mmcl_bench.data.table import Column, Table
from mmcl_bench.errors import UserError, describe_invalid
from mmcl_bench.methods.base import Method
from mmcl_bench.scenarios.feed import Feed, Prepare
from mmcl_bench.scenarios.image_range import apply_image_range, infer_image_range
from mmcl_bench.scenarios.stream import Stream


@dataclass(frozen=True)
class Auxiliary:
    declared: dict[str, Dataset] = field(default_factory=dict)  # a method reads the training split
    probes: dict[str, Dataset] = field(default_factory=dict)

    @property
    def fingerprints(self) -> dict[str, str]:
        kinds = {"declared": self.declared, "probes": self.probes}
        return {f"{kind}/{name}": data.fingerprint for kind, sets in kinds.items() for name, data in sets.items()}

    @property
    def declared_bytes(self) -> int:
        """Decoded, with an item that rows share counted once."""
        columns = (column for data in self.declared.values() for column in data.train.columns.values())
        return sum(map(_count_bytes, columns))

    def samples(self, prepare: Prepare, device: torch.device) -> dict[str, Samples]:
        def of(data: Dataset) -> Samples:
            # Pairs say which rows share an image; answers are left out, since the model may not generate.
            pairs = data.settings.objective == "retrieve" and "image" in data.train.columns
            return Feed.of(data.train, "retrieve" if pairs else "classify", prepare, device).lend([0])

        return {name: of(data) for name, data in self.declared.items()}


def load_auxiliary(settings: Settings, methods: Iterable[partial[Method]], stream: Stream) -> Auxiliary:
    """Refuses a set that shares an item with the stream, and a declared set that shares one with a probe."""
    declaring = [make() for make in methods if cast(type[Method], make.func).overrides("auxiliary_data")]
    wanted = {name: options for method in declaring for name, options in method.auxiliary_data().items()}
    declared, probes = (
        {name: _load(f"The {kind} {name!r}", name, options, settings, stream) for name, options in sets.items()}
        for kind, sets in (("auxiliary data", wanted), ("probe", settings.diagnostics.probes))
    )
    if declared or probes:
        in_stream = {"the stream": _items(part.table.select(part.rows) for part in (*stream.train, *stream.test))}
        in_declared = {f"the auxiliary data {name!r}": _items([data.train]) for name, data in declared.items()}
        in_probes = {f"the probe {name!r}": _items([data.train, data.test]) for name, data in probes.items()}
        _refuse_overlap(in_declared, in_stream | in_probes)
        _refuse_overlap(in_probes, in_stream)
    return Auxiliary(declared, probes)


def _load(title: str, name: str, options: Mapping[str, Any], settings: Settings, stream: Stream) -> Dataset:
    """Decoded as the stream is, and with only the modalities that the stream, and so the model, has."""
    try:
        chosen = _settings_of(name, dict(options), settings)
        own = settings.model_copy(update={"dataset": chosen.model_copy(update={"modalities": None})})
        activate_plugins(own)
        [data] = load_datasets(own)
        data = apply_image_range(data, stream.outline.image_range or infer_image_range([data.train], own), own)
    except UserError as error:
        raise UserError(f"{title}: {error}") from error
    by_name = settings.backbone["_target_"].endswith(".DualEncoder")  # it reads text even where the stream has none
    usable = [m for m in data.train.columns if m in stream.outline.shapes or (by_name and m in ("image", "text"))]
    kept = chosen.modalities or usable
    if not kept or set(kept) - set(usable):
        raise UserError(
            f"{title} has {', '.join(data.train.columns)}, of which this run's model takes "
            f"{', '.join(usable) or 'none'}. Choose other data, or other modalities for it."
        )
    train, test = (replace(table, columns={m: table.columns[m] for m in kept}) for table in (data.train, data.test))
    return replace(data, train=train, test=test)


def _settings_of(name: str, options: dict[str, Any], settings: Settings) -> DatasetSettings:
    known, source = choices("dataset", settings.plugin_dirs), str(options.pop("dataset", name))
    if source not in known:
        raise UserError(f"there is no data set {source!r}. Choices: {', '.join(known)}.")
    folder = known[source].parents[1]
    base = (
        None if source == "stream" else compose([f"dataset={source}"], None if folder == BUILT_IN else folder).dataset
    )
    if base is None or base.parts:
        raise UserError(f"{source} is a stream. List its parts instead.")
    decoding = settings.dataset.decoding.model_dump()
    if fixed := options.keys() & decoding.keys():
        raise UserError(f"it is decoded as the stream is. Set dataset.{min(fixed)} instead.")
    try:
        return DatasetSettings.model_validate(base.model_dump() | options | decoding | {"name": name})
    except ValidationError as error:
        raise UserError(describe_invalid(error)) from error


Items = dict[str, set[Any]]  # by modality: each text, or a digest of each other decoded item


def _used(column: Column) -> list[int]:
    return np.unique(column.index[column.index >= 0]).tolist()


def _count_bytes(column: Column) -> int:
    if column.values.dtype == object:  # texts that are not padded, at NumPy's 4 bytes for each character
        return 4 * sum(len(column.values[item]) for item in _used(column))
    return len(_used(column)) * column.values[:1].nbytes


def _items(tables: Iterable[Table]) -> Items:
    items: Items = {}
    for modality, column in (entry for table in tables for entry in table.columns.items()):
        values = (column.values[item] for item in _used(column))
        items.setdefault(modality, set()).update(
            values if modality == "text" else (sha256(value.tobytes()).digest() for value in values)
        )
    return items


def _refuse_overlap(sets: Mapping[str, Items], others: Mapping[str, Items]) -> None:
    for (name, ours), (other, theirs) in product(sets.items(), others.items()):
        shared = ours.keys() & theirs.keys()
        # Beside different pictures, the same question or stock phrase makes a different sample.
        for modality in sorted(shared - {"text"} or shared):
            if count := len(ours[modality] & theirs[modality]):
                raise UserError(
                    f"{name[0].upper()}{name[1:]} shares {count:,} {modality} items with {other}. It must be disjoint: "
                    "choose another data set, or other classes with keep_classes."
                )
