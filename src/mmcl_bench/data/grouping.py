"""Integer keys for rows, and the groups of rows that keys connect. A key of -1 connects nothing."""

from collections.abc import Iterable

import numpy as np

from mmcl_bench.data.records import Array, Rows


def factorize(*columns: Array) -> Rows:
    """Return a key from 0 for each row, equal for rows that are equal in every column."""
    keys = np.unique(columns[0], return_inverse=True)[1]
    for column in columns[1:]:
        keys = np.unique(keys * len(keys) + factorize(column), return_inverse=True)[1]
    return keys.astype(np.int64)


def factorize_hashes(*parts: Array) -> Rows:
    """Return a key for each hash of the concatenated `parts`, and -1 for the hash 0."""
    hashes = np.concatenate(parts)
    return np.where(hashes == 0, -1, factorize(hashes))


def count_distinct(values: Rows, keys: Rows) -> Rows:
    """Return, for each row, the number of distinct `values` among the rows with its key."""
    keys = factorize(keys)
    first_rows = np.unique(factorize(keys, values), return_index=True)[1]
    return np.bincount(keys[first_rows])[keys]


def find_connected_groups(row_count: int, key_columns: Iterable[Rows]) -> Rows:
    """Return each row's connected component, numbered by first appearance. Equal keys in a column connect rows."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    rows = np.arange(row_count)
    edges = [np.stack([rows, rows])]
    for keys in key_columns:
        _, first_rows, inverse = np.unique(keys, return_index=True, return_inverse=True)
        edges.append(np.stack([rows, first_rows[inverse]])[:, keys >= 0])
    sources, targets = np.concatenate(edges, axis=1)
    graph = coo_array((np.ones(len(sources)), (sources, targets)), shape=(row_count, row_count))
    return connected_components(graph, directed=False)[1].astype(np.int64)
