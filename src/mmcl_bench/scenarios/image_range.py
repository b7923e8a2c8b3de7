"""The range of 16-bit and floating-point images. It comes from the first task, so no later data changes its weights."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from mmcl_bench.config.settings import Settings
from mmcl_bench.data.load import Dataset, load_dataset
from mmcl_bench.data.pixel_range import PixelRange, PixelStatistics, count_clipped_images, infer_pixel_range
from mmcl_bench.data.records import Array
from mmcl_bench.data.table import Table
from mmcl_bench.errors import UserError
from mmcl_bench.hashing import digest
from mmcl_bench.scenarios.stream import Scenario, Stream

_MAX_SATURATED_FRACTION = 0.01


def build_stream(scenario: Scenario, datasets: Sequence[Dataset], settings: Settings) -> tuple[list[Dataset], Stream]:
    """Return the data sets, decoded with the range of the first task that has such images, and their stream."""
    stream = scenario.build(datasets, settings.seed)
    if not any(len(_get_statistics(data.train, data.test)) for data in datasets):
        return list(datasets), stream
    pixel_range = infer_image_range((part.table.select(part.rows) for part in stream.train), settings)
    datasets = [apply_image_range(data, pixel_range, settings) for data in datasets]
    stream = scenario.build(datasets, settings.seed)
    return datasets, replace(stream, outline=replace(stream.outline, image_range=pixel_range))


def infer_image_range(tables: Iterable[Table], settings: Settings) -> PixelRange | None:
    """Return the range for the first table that has such images. None leaves `dataset.image_range` as it is."""
    statistics = next(filter(len, map(_get_statistics, tables)), None)
    return None if statistics is None or settings.dataset.image_range else infer_pixel_range(statistics)


def apply_image_range(data: Dataset, inferred_range: PixelRange | None, settings: Settings) -> Dataset:
    """Return `data` decoded with `inferred_range`, with notes of the range and of the images that it clips."""
    if not len(statistics := _get_statistics(data.train, data.test)):
        return data
    notes = list(data.notes)
    clipped_count, saturated_count = count_clipped_images(statistics, inferred_range or data.settings.image_range)
    override = f"'dataset.image_range=[{statistics[:, 0].min():g},{statistics[:, 1].max():g}]'"
    if saturated_count > _MAX_SATURATED_FRACTION * len(statistics) and not data.settings.image_range:
        raise UserError(
            f"{saturated_count:,} images of {data.settings.name} have most pixels outside the range of the first "
            f"task's training images. Set dataset.image_range to the sensor's range; {override} covers every image."
        )
    if inferred_range:
        notes.append("Pixel values from {:g} to {:g} are scaled to 8 bits.".format(*inferred_range))
        decoded = load_dataset(data.settings.model_copy(update={"image_range": inferred_range}), settings)
        # Of the original pixels, so that seeds whose first tasks imply different ranges share one fingerprint.
        hashes = [np.asarray(table.columns["image"].hashes).tolist() for table in (data.train, data.test)]
        data = replace(data, train=decoded.train, test=decoded.test, fingerprint=digest(data.fingerprint, hashes))
    if clipped_count:
        notes.append(f"{clipped_count:,} images have clipped pixels. {override} covers every image.")
    return replace(data, notes=notes)


def _get_statistics(*tables: Table) -> Array:
    """Return a row of `PixelStatistics` for each image of more than 8 bits that the tables' rows use."""
    parts = [np.empty((0, len(PixelStatistics._fields)))]
    for table in tables:
        if (column := table.columns.get("image")) and column.measurements is not None:
            parts.append(column.measurements[np.unique(column.index[column.index >= 0])])
    statistics = np.concatenate(parts)
    return statistics[~np.isnan(statistics[:, 0])]
