"""Sequence lengths and feature scales of a stream, stored in its outline so that `load_model` needs no data."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from mmcl_bench.data.records import Array, Rows
from mmcl_bench.data.words import split_tokens

if TYPE_CHECKING:
    from mmcl_bench.scenarios.stream import Stream

FeatureStatistics = dict[str, list[float]]  # "mean" and "scale" of each element of a flattened item

_MEDIA_MODALITIES = ("image", "audio", "text")
_CHUNK_ELEMENTS = 2**22
_MIN_RELATIVE_DEVIATION = 1e-7  # float32 rounding


def add_length_limits(stream: "Stream") -> "Stream":
    """Return `stream` with the padded lengths of its texts and answers. Neither changes a weight."""
    columns = (part.table.columns.get("text") for part in (*stream.train, *stream.test))
    text_arrays = {id(column.values): column.values for column in columns if column}
    token_counts = (len(split_tokens(text)) for texts in text_arrays.values() for text in texts.tolist())
    byte_counts = (
        len(answer.encode())
        for part in stream.train
        if (answers := part.table.answers)
        for answer in answers.values[np.unique(answers.index[part.rows, 0])].tolist()
    )
    outline = replace(
        stream.outline, max_text_tokens=max(token_counts, default=0), max_answer_bytes=max(byte_counts, default=0)
    )
    return replace(stream, outline=outline)


def add_feature_statistics(stream: "Stream") -> "Stream":
    """Return `stream` with each feature modality's statistics, from the first task that has training rows with it.

    Statistics of the whole stream would let a later task's data change earlier weights.
    """
    statistics: dict[str, FeatureStatistics] = {}
    for task, part in zip(stream.outline.tasks, stream.train, strict=True):
        for modality in task.modalities:
            if modality not in _MEDIA_MODALITIES and modality not in statistics:
                column = part.table.columns[modality]
                indices = column.index[part.rows]
                if len(indices := indices[indices >= 0]):
                    statistics[modality] = _compute_statistics(column.values, indices)
    return replace(stream, outline=replace(stream.outline, feature_statistics=statistics))


def _compute_statistics(values: Array, indices: Rows) -> FeatureStatistics:
    chunk_size = max(_CHUNK_ELEMENTS // values[0].size, 1)
    chunks = np.split(indices, range(chunk_size, len(indices), chunk_size))
    mean = np.sum([values[chunk].sum(0, np.float64) for chunk in chunks], axis=0) / len(indices)
    deviation = np.sqrt(np.sum([np.square(values[chunk] - mean).sum(0) for chunk in chunks], axis=0) / len(indices))
    # A feature that is constant in this task has only its magnitude as a scale.
    is_constant = deviation <= _MIN_RELATIVE_DEVIATION * np.abs(mean)
    scale = np.where(is_constant, np.maximum(np.abs(mean), 1), deviation)
    return {"mean": mean.ravel().tolist(), "scale": scale.ravel().tolist()}
