"""Short names for rows and protocols: a stem, then only what tells namesakes apart."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

from mmcl_bench.results.report.runs import Settings


class Described(NamedTuple):
    stem: str
    settings: Settings
    version: str  # of the code or the data; shown only where the settings are alike


def group_by[T, K: Hashable](items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def tell_apart(items: Sequence[Described], version_name: str) -> list[str]:
    """One label for each item."""
    labels = [""] * len(items)
    for namesakes in group_by(range(len(items)), lambda i: items[i].stem).values():
        differences = _differences([items[i].settings for i in namesakes])
        for i, words in zip(namesakes, differences, strict=True):
            labels[i] = " ".join([items[i].stem, *words])
    for alike in group_by(range(len(items)), labels.__getitem__).values():
        if len(alike) > 1:
            width = 8 if len({items[i].version[:8] for i in alike}) == len(alike) else None
            for i in alike:
                labels[i] += f" {version_name}={items[i].version[:width]}"
    return labels


def _differences(namesakes: Sequence[Settings]) -> list[list[str]]:
    """For each, `key=value` for every setting that varies."""
    words: list[list[str]] = [[] for _ in namesakes]
    for key in sorted({key for settings in namesakes for key in settings}):
        # What follows from a group's name is left out: `optimizer.name=sgd` explains its class and its momentum.
        name_key = f"{key.partition('.')[0]}.name"
        peers = group_by(range(len(namesakes)), lambda i: key == name_key or namesakes[i].get(name_key))  # noqa: B023
        for indices in peers.values():
            values = {namesakes[i].get(key, "null") for i in indices}
            if len(values) > 1:
                for i in indices:
                    words[i].append(format_setting(key, abbreviate_value(namesakes[i].get(key, "null"), values)))
    return words


def format_setting(key: str, value: str) -> str:
    return f"{key.removeprefix('method.').removesuffix('.name')}={value}"


def abbreviate_value(value: str, all_values: Collection[str]) -> str:
    """Return `value` shortened, unless that would make two of the distinct `all_values` equal."""
    return _brief(value) if len(set(map(_brief, all_values))) == len(all_values) else value


def _brief(value: str) -> str:
    """A search draws numbers of 17 digits, and a class order can list a thousand classes."""
    if re.fullmatch(r"-?\d+\.\d{7,}(e-\d+)?", value):
        return f"{float(value):.4g}"
    return value if len(value) <= 40 else f"{value[:24]}…{digest(value)}"
