"""Assigning a role to each level of a directory tree: split, domain, class, task or group."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from mmcl_bench.data.names import listed, split_called, split_within
from mmcl_bench.errors import UserError

LevelRole = Literal["class", "domain", "task", "group", "ignore"]
Directory = tuple[str, ...]  # the names between the root and a file

LAYOUT_ADVICE = (
    "Arrange the files as CLASS/file, SPLIT/CLASS/file or DOMAIN/CLASS/file, or list them in a dataset=table."
)
# Names of when, or from whom, samples were collected.
_COLLECTION_NAME = re.compile(
    r"(19|20)\d\d([-_. ]?\d\d?){0,2}|\d\d?[-_.]\d\d?[-_.](19|20)\d\d"
    r"|(batch|part|session|day|week|month|year|run|take|trial|visit|fold|patient|subject|speaker|site|camera|cam|v)"
    r"[-_. ]?\d+",
    re.IGNORECASE,
)


def assign_levels(
    directories: Collection[Directory], root: Path, roles: Sequence[LevelRole] | None, example: str
) -> dict[str, list[int]]:
    """Return the level indices of each role, including "split". A level with one name throughout has no role.

    Args:
        directories: Those that contain samples, all of one depth.
        root: The data set's directory, for error messages.
        roles: The value of `dataset.levels`, or None for CLASS or DOMAIN/CLASS.
        example: The path of one sample, for error messages.
    """
    names = [sorted(set(level_names)) for level_names in zip(*directories, strict=True)]
    varied = [level for level in range(len(names)) if len(names[level]) > 1]
    # The last level is most likely classes, where `train_station` and `test_tube` are not splits.
    split_level = next((level for level in varied if _are_splits(names[level], level != varied[-1], root)), None)
    if split_level is not None:  # an archive often unpacks to train/train/CLASS
        varied = [level for level in varied if any(path[level] != path[split_level] for path in directories)]
    if not varied:
        raise UserError(
            f"{root} needs a directory for each of two or more classes, and has only {example}. {LAYOUT_ADVICE}"
        )
    description = " / ".join(f"({listed(names[level], 3)})" for level in varied)
    if roles is None:
        if len(varied) == 2 and _is_class_level_ambiguous({(path[varied[0]], path[varied[1]]) for path in directories}):
            raise UserError(
                f"{root} has two directory levels, {description}, and either may be the class. Set "
                "'dataset.levels=[class,ignore]', [class,domain] or [class,group] if the outer level is the class, or "
                "[domain,class] if the inner one is."
            )
        roles = ["class"] if len(varied) == 1 else ["domain", "class"]
    if len(roles) != len(varied) or "class" not in roles:
        example_roles = ",".join(["class", *["ignore"] * (len(varied) - 1)])
        raise UserError(
            f"{root} has {len(varied)} directory levels apart from splits: {description}. dataset.levels needs one of "
            f"class, domain, task, group and ignore for each, one being class: 'dataset.levels=[{example_roles}]'."
        )
    levels: dict[str, list[int]] = {} if split_level is None else {"split": [split_level]}
    for level, role in zip(varied, roles, strict=True):
        levels.setdefault(role, []).append(level)
    return levels


def _is_class_level_ambiguous(pairs: set[tuple[str, str]]) -> bool:
    """Return whether the (outer, inner) name pairs contradict DOMAIN/CLASS, where domains share their classes."""
    outer_counts = Counter(inner for _, inner in pairs)
    if all(_COLLECTION_NAME.fullmatch(outer) for outer, _ in pairs):
        return False
    return all(map(_COLLECTION_NAME.fullmatch, outer_counts)) or max(outer_counts.values()) == 1


def _are_splits(names: list[str], match_substrings: bool, root: Path) -> bool:
    splits = {name: (split_within if match_substrings else split_called)(name) for name in names}
    split_names, others = set(splits.values()) - {None}, [name for name in names if not splits[name]]
    if others and match_substrings and "train" in split_names and len(split_names) > 1:
        raise UserError(f"{root} has directories for splits, and beside them {listed(others)}. Move those out of it.")
    return not others and len(split_names) > 1
