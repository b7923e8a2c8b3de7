"""A cut by row counts, for data whose strata are too small or whose groups too unequal to be cut by group counts."""

from collections.abc import Iterator

import numpy as np

from mmcl_bench.data.grouping import count_distinct, factorize
from mmcl_bench.data.records import Array, Rows
from mmcl_bench.data.table import Table

_MAX_DOMAINS_ALWAYS_TESTED = 20
_SIZE_TOLERANCE = 1.1  # of the held-out row count
_MAX_FRACTION_OF_SMALL_GROUPS = 0.75  # held out, where one group has most of the rows


class Strata:
    """A table's rows by group, by class within a task, and by domain. Attributes have an entry for each row."""

    def __init__(self, table: Table, groups: Rows, fraction: float) -> None:
        self.groups, self.fraction = groups, fraction
        self.classes = factorize(table.labels, *([] if table.tasks is None else [table.tasks]))
        self.domains = factorize(table.domains)
        self.is_class_divisible = count_distinct(groups, self.classes) > 1
        # A held-out row for each of very many small domains would exceed `fraction`.
        min_group_count = 2 if self.domains.max() < _MAX_DOMAINS_ALWAYS_TESTED else max(2, 0.75 / fraction)
        self.is_domain_divisible = count_distinct(groups, self.domains) >= min_group_count
        self.first_rows, self.group_sizes = np.unique(groups, return_index=True, return_counts=True)[1:]
        self.stratum_of_group = factorize(self.classes[self.first_rows], self.domains[self.first_rows])

    def compute_class_targets(self) -> Array:
        """Return the number of rows to hold out of each class: at least one, unless the class is a single group."""
        row_counts = np.bincount(self.classes, self.is_class_divisible)
        return np.where(row_counts > 0, np.maximum(np.round(self.fraction * row_counts), 1), 0)

    def needs_balancing(self) -> bool:
        """Return whether holding out `fraction` of each stratum's groups gives a poor cut. No seed affects this."""
        sizes, strata, target = self.group_sizes, self.stratum_of_group, self.compute_class_targets().sum()
        counts = np.bincount(strata)
        held_counts = count_held_groups(counts, self.fraction)
        mean_sizes = np.bincount(strata, sizes) / counts
        size_variances = np.bincount(strata, (sizes - mean_sizes[strata]) ** 2) / np.maximum(counts - 1, 1)
        standard_deviation = np.sqrt((held_counts * (1 - held_counts / counts) * size_variances).sum())
        can_be_held = (held_counts > 0)[strata][self.groups]
        return bool(
            (self.is_class_divisible & ~can_be_held).mean() > 0.1
            or (self.is_class_divisible & ~np.isin(self.classes, self.classes[can_be_held])).any()
            or (self.is_domain_divisible & ~np.isin(self.domains, self.domains[can_be_held])).any()
            or (held_counts * mean_sizes).sum() > 1.5 * target + 10
            or standard_deviation > max(0.15 * target, 10)
            or sizes.max() > max(target, 5 * np.median(sizes))
        )


def count_held_groups(group_counts: Array, fraction: float) -> Rows:
    """Return `fraction` of each count, rounded, with at least one group on each side where there are two."""
    return np.minimum(np.maximum(np.round(fraction * group_counts), 1), group_counts - 1).astype(np.int64)


def select_balanced_groups(strata: Strata, seed: int) -> Array:
    """Return a mask of the groups to hold out: close to `fraction` of each class's rows, spread over its domains.

    Each divisible class and domain gets rows on both sides, as far as the groups allow.
    """
    selection, order = _Selection(strata), _order_groups(strata, seed)
    for group in selection.filter_untested(order.tolist()):
        if selection.improves_balance(group):
            selection.add(group)
    for group in order.tolist():
        if selection.row_budget < 1:
            break
        if selection.improves_balance(group):
            selection.add(group)
    for group in selection.filter_untested(order[np.argsort(strata.group_sizes[order], kind="stable")].tolist()):
        if strata.group_sizes[group] <= selection.row_budget or selection.is_required(group):
            selection.add(group)
    return selection.is_held


def _order_groups(strata: Strata, seed: int) -> Rows:
    """Return a random order in which every prefix is a systematic sample of each stratum."""
    random, counts = np.random.default_rng(seed), np.bincount(strata.stratum_of_group)
    shuffled = np.lexsort((random.random(len(strata.group_sizes)), strata.stratum_of_group))
    stratum = strata.stratum_of_group[shuffled]
    ranks = np.arange(len(shuffled)) - (counts.cumsum() - counts)[stratum]
    return shuffled[np.argsort((ranks + random.random(len(counts))[stratum]) / counts[stratum], kind="stable")]


class _Selection:
    """The held-out groups so far. A category is a class, or a divisible domain numbered after the classes."""

    def __init__(self, strata: Strata) -> None:
        from scipy.sparse import coo_array

        self.is_held = np.zeros(len(strata.group_sizes), bool)
        targets = strata.compute_class_targets()
        is_small = (strata.group_sizes <= _SIZE_TOLERANCE * targets.sum())[strata.groups]
        available = np.round(_MAX_FRACTION_OF_SMALL_GROUPS * np.bincount(strata.classes, is_small))
        if strata.fraction < _MAX_FRACTION_OF_SMALL_GROUPS:
            targets = np.minimum(targets, available)
        self.row_budget, self.class_deficits = _SIZE_TOLERANCE * targets.sum(), targets.tolist()

        domains = len(targets) + strata.domains[strata.is_domain_divisible]
        groups = np.concatenate([strata.groups, strata.groups[strata.is_domain_divisible]])
        categories = np.concatenate([strata.classes, domains])
        counts = coo_array((np.ones(len(groups), np.int64), (groups, categories))).tocsr()
        self.offsets, self.categories, self.counts = (x.tolist() for x in (counts.indptr, counts.indices, counts.data))
        self.training_counts = np.bincount(categories).tolist()
        self.untested = {*strata.classes[strata.is_class_divisible].tolist(), *domains.tolist()}

    def filter_untested(self, groups: list[int]) -> Iterator[int]:
        """Yield the groups that have a category without held-out rows at that time."""
        for group in groups:
            if not self.untested:
                return
            if not self.untested.isdisjoint(self._get_counts(group)):
                yield group

    def improves_balance(self, group: int) -> bool:
        """Return whether `group` fits the row budget and lowers the squared error of the classes' row counts."""
        deficits = self.class_deficits
        counts = {category: count for category, count in self._get_counts(group).items() if category < len(deficits)}
        error_reduction = sum(count * (2 * deficits[category] - count) for category, count in counts.items())
        return error_reduction > 0 and sum(counts.values()) <= self.row_budget

    def is_required(self, group: int) -> bool:
        """Return whether `group` may exceed the row budget: it has an untested domain, or only untested classes."""
        categories = self._get_counts(group).keys()
        classes = {category for category in categories if category < len(self.class_deficits)}
        return classes <= self.untested or not self.untested.isdisjoint(categories - classes)

    def add(self, group: int) -> None:
        """Hold `group` out, unless it has the last training rows of a category."""
        counts = self._get_counts(group)
        if self.is_held[group] or any(count >= self.training_counts[category] for category, count in counts.items()):
            return
        self.is_held[group] = True
        self.untested.difference_update(counts)
        for category, count in counts.items():
            self.training_counts[category] -= count
            if category < len(self.class_deficits):
                self.class_deficits[category] -= count
                self.row_budget -= count

    def _get_counts(self, group: int) -> dict[int, int]:
        entries = slice(self.offsets[group], self.offsets[group + 1])
        return dict(zip(self.categories[entries], self.counts[entries], strict=True))
