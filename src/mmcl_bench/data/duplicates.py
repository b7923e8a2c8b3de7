"""Detection of rows that show the same sample, within one split or between training and test data."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mmcl_bench.data.grouping import count_distinct, factorize, factorize_hashes, find_connected_groups
from mmcl_bench.data.records import Array, Rows
from mmcl_bench.data.table import Column, Table

_MAX_SAMPLES_PER_TEXT = 8  # a text that more samples share is a template, not an identifier
_MAX_SAMPLE_FRACTION_PER_VECTOR = 0.05
_MIN_DISTINCT_VECTOR_VALUES = 8  # vectors with fewer, such as one-hot codes, are equal by coincidence
_ALL_INPUTS, _GROUP = "identical sample", "group"


@dataclass(frozen=True)
class DuplicateFinder:
    """Rows are related if they share a file, a group, all their inputs, or a text or vector that few others have."""

    file_modalities: Collection[str]
    compares_texts: bool  # whether a text relates rows whose other inputs differ

    def find_groups(self, table: Table) -> Rows:
        """Return a group index for each row, equal for rows that are related directly or through other rows."""
        return find_connected_groups(len(table), [table.groups(), *self._compute_keys([table]).values()])

    def mark_overlap(self, train: Table, test: Table) -> tuple[Table, list[str]]:
        """Return `test` with `overlaps_training` set for the rows related to a row of `train`, and a note of them."""
        overlaps, shared = np.zeros(len(test), bool), []
        # Identical samples come last, and count only where nothing else relates them.
        for noun, keys in sorted(self._compute_keys([train, test]).items(), key=lambda item: item[0] == _ALL_INPUTS):
            train_keys, test_keys = keys[: len(train)], keys[len(train) :]
            is_shared = (test_keys >= 0) & np.isin(test_keys, train_keys)
            if count := len(np.unique(test_keys[is_shared & ~overlaps if noun == _ALL_INPUTS else is_shared])):
                shared.append(f"{count:,} {noun}{'s' * (count > 1)}")
            overlaps |= is_shared
        if not shared:
            return test, []
        return replace(test, overlaps_training=overlaps), [
            f"The train and test splits share {', '.join(shared)}, so {overlaps.sum():,} of {len(test):,} test samples "
            "overlap the training data and may inflate the scores. Remove them from one split, or set "
            "dataset.test_split=cut."
        ]

    def _compute_keys(self, tables: Sequence[Table]) -> dict[str, Rows]:
        """Return key columns for the concatenated rows, by the noun for what rows with equal keys share."""
        columns, labels = tables[0].columns, np.concatenate([table.labels for table in tables])
        items = {
            name: factorize_hashes(*(_get_row_hashes(table.columns[name]) for table in tables)) for name in columns
        }
        identifying = [name for name in items if name in self.file_modalities or len(items) == 1]
        keys = {self._get_noun(name): items[name] for name in identifying}
        if all(table.group_hashes is not None for table in tables):
            keys[_GROUP] = factorize_hashes(*(np.asarray(table.group_hashes) for table in tables))
        if len(items) == 1:
            return keys
        keys[_ALL_INPUTS] = factorize(*items.values())
        samples = find_connected_groups(len(labels), keys.values())
        for name in sorted(items.keys() - set(identifying)):
            if limit := self._get_sample_limit(name, columns[name], int(samples.max()) + 1):
                keys[self._get_noun(name)] = _drop_generic_keys(items[name], samples, labels, limit)
        return keys

    def _get_sample_limit(self, modality: str, column: Column, sample_count: int) -> int:
        """Return how many samples with otherwise different inputs an item of `modality` may relate."""
        if modality == "text":
            return _MAX_SAMPLES_PER_TEXT if self.compares_texts else 0
        if np.median([len(np.unique(vector)) for vector in column.values[:16]]) < _MIN_DISTINCT_VECTOR_VALUES:
            return 0
        return max(_MAX_SAMPLES_PER_TEXT, int(_MAX_SAMPLE_FRACTION_PER_VECTOR * sample_count))

    def _get_noun(self, modality: str) -> str:
        if modality == "text":
            return "text"
        return f"{modality} file" if modality in self.file_modalities else f"{modality} array"


def _get_row_hashes(column: Column) -> Array:
    if column.hashes is None:  # a modality that the split lacks
        return np.zeros(len(column.index), np.uint64)
    return np.where(column.index >= 0, column.hashes[column.index], np.uint64(0))


def _drop_generic_keys(keys: Rows, samples: Rows, labels: Rows, limit: int) -> Rows:
    """Set to -1 the keys that join over `limit` samples or over half of a class, alone or in a chain."""
    limits = np.minimum(limit, count_distinct(samples, labels) // 2)
    keys = np.where(count_distinct(samples, keys) <= limits, keys, -1)
    chains = find_connected_groups(len(keys), [samples, keys])
    return np.where(count_distinct(samples, chains) <= limits, keys, -1)
