"""Seeded, stratified cuts of a table's rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mmcl_bench.data.balanced_split import Strata, count_held_groups, select_balanced_groups
from mmcl_bench.data.records import Array, Rows
from mmcl_bench.data.table import Table
from mmcl_bench.errors import UserError
from mmcl_bench.hashing import derive_seed

_MAX_IGNORED_DUPLICATE_FRACTION = 0.01


def shuffled_strata(labels: Rows, domains: Array, seed: int, purpose: str) -> Iterator[Rows]:
    """The positions of each class in each domain. One stratum's order does not depend on any other's rows."""
    order = np.lexsort((domains, labels))
    changes = (np.diff(labels[order]) != 0) | (domains[order][1:] != domains[order][:-1])
    for stratum in np.split(order, np.flatnonzero(changes) + 1):
        key = int(labels[stratum[0]]), str(domains[stratum[0]])
        yield np.random.default_rng(derive_seed(seed, purpose, *key)).permutation(stratum)


def cap_per_class(labels: Rows, domains: Array, images: Rows, limit: int, seed: int) -> Rows:
    """At most `limit` rows of each class in each domain. Rows with one non-negative `images` key count as one."""
    units = np.where(images < 0, -1 - np.arange(len(images)), images)
    kept = []
    for rows in shuffled_strata(labels, domains, seed, "cap"):
        chosen = list(dict.fromkeys(units[rows].tolist()))[:limit]
        kept.append(rows[np.isin(units[rows], chosen)])
    return np.sort(np.concatenate(kept))


@dataclass(frozen=True)
class Cut:
    train: Table
    held_out: Table
    adjustments: list[str]  # how it departs from a stratified sample of `Table.groups`; the same for every seed


def hold_out(table: Table, groups: Rows, fraction: float, seed: int, purpose: str) -> Cut:
    """Hold out `fraction` of each class in each domain and task, without dividing a group.

    Args:
        groups: (rows,) indices, numbered by first appearance; each is a union of `table.groups()`.
        purpose: "test" or "validation"; each has its own random stream.
    """
    strata = Strata(table, groups, fraction)
    duplicate_count = int(table.groups().max() - groups.max())
    has_duplicates = duplicate_count > 0
    # Such groups differ in size and mix classes. The stratified cut is faster, and a few duplicates do not skew it.
    has_many_groups = table.group_hashes is not None or duplicate_count > _MAX_IGNORED_DUPLICATE_FRACTION * len(table)
    is_balanced = has_many_groups or strata.needs_balancing()
    if is_balanced or not (held := _select_stratified_groups(table, strata, seed, purpose)).any():
        held = select_balanced_groups(strata, derive_seed(seed, purpose, "balanced"))
    if not held.any():
        advice = "give the data a split column" if purpose == "test" else "set eval.split=test"
        raise UserError(
            f"Cannot cut a {purpose} split: no class has two samples that can be separated. Rows with equal inputs, "
            f"a shared file or the same group stay together, and the {len(table):,} rows form {len(held):,} such "
            f"sets. Add distinct samples, check which column is the label, or {advice}."
        )
    adjustments = [name for name, applies in (("duplicates", has_duplicates), ("balanced", is_balanced)) if applies]
    return Cut(table.select(np.flatnonzero(~held[groups])), table.select(np.flatnonzero(held[groups])), adjustments)


def _select_stratified_groups(table: Table, strata: Strata, seed: int, purpose: str) -> Array:
    first_rows, held = strata.first_rows, np.zeros(len(strata.first_rows), bool)
    domains = table.domains if table.tasks is None else np.char.add(table.domains, table.tasks)
    for groups in shuffled_strata(table.labels[first_rows], domains[first_rows], seed, purpose):
        held[groups[: count_held_groups(np.array(len(groups)), strata.fraction)]] = True
    # A group may hold several classes, and must not take the last of one away from training.
    held[strata.groups[~np.isin(table.labels, table.labels[~held[strata.groups]])]] = False
    return held
