"""A user's images or recordings, in directories named for their class, or listed in a metadata table."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from mmcl_bench.data.names import listed, split_within
from mmcl_bench.data.readers import table
from mmcl_bench.data.readers.folder_files import Listing, get_sample_path, list_files, remove_stray_files
from mmcl_bench.data.readers.folder_levels import LevelRole, assign_levels
from mmcl_bench.data.readers.given_splits import GivenSplits, TestSplit
from mmcl_bench.data.readers.media_types import MODALITIES
from mmcl_bench.data.readers.table_columns import FILE_NAME_COLUMN
from mmcl_bench.data.readers.table_files import tables_by_split
from mmcl_bench.data.readers.table_formats import read_sheet
from mmcl_bench.data.records import Origin, Records, numbered
from mmcl_bench.errors import UserError

_METADATA_FILES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def read(
    split: str,
    path: Path,
    test_split: TestSplit = "auto",
    run_folders: Collection[Path] = (),
    *,
    levels: list[LevelRole] | None = None,
    group_pattern: str | None = None,
    encoding: str | None = None,
) -> Records:
    """Read `split` of the directory `path`. conf/dataset/folder.yaml describes the options."""
    if not path.is_dir():
        raise UserError(f"{path} is not a directory. Unpack it if it is an archive; for a table, use dataset=table.")
    listing = list_files(path, run_folders)
    if levels is None and (metadata := _find_metadata(listing, encoding)):
        return _read_metadata(split, path, metadata, test_split, group_pattern, encoding)
    remove_stray_files(listing)
    example = get_sample_path(next(iter(listing.samples.values()))[0])
    role_levels = assign_levels(listing.samples, path, levels, example)
    splits = {
        directory: split_within(directory[role_levels["split"][0]]) if "split" in role_levels else "train"
        for directory in listing.samples
    }
    given = GivenSplits.of({str(name) for name in splits.values()}, test_split, path)
    directories = [directory for directory in listing.samples if splits[directory] == given.name_for(split)]
    samples = [sample for directory in directories for sample in listing.samples[directory]]
    names: dict[str, list[str]] = {role: [] for role in role_levels}
    for role, indices in role_levels.items():
        for directory in directories:
            names[role] += ["/".join(directory[index] for index in indices)] * len(listing.samples[directory])
    if group_pattern is not None:
        if "group" in names:
            raise UserError("dataset.group_pattern and dataset.levels both define the groups. Remove one of them.")
        names["group"] = _match_groups(group_pattern, [get_sample_path(sample) for sample in samples])
    notes = list(given.notes)
    if listing.ignored:
        notes.append(f"Ignored, as hidden or as not a sample: {listed(listing.ignored, 3)}.")
    return Records(
        {name: [row.get(name) for row in samples] for name in MODALITIES if any(name in row for row in samples)},
        *numbered(names["class"]),
        names.get("domain"),
        has_test=given.test is not None,
        tasks=names.get("task"),
        origin=Origin(lambda row: get_sample_path(samples[row]), notes),
        groups=names.get("group"),
    )


def _match_groups(pattern: str, paths: list[str]) -> list[str]:
    """Return the first capture group of `pattern`, or else its whole match, in the stem of each path."""
    try:
        regex = re.compile(pattern)
    except re.error as error:
        raise UserError(f"dataset.group_pattern={pattern} is not a regular expression: {error}.") from error
    groups = []
    for path in paths:
        if not ((match := regex.search(Path(path).stem)) and (group := match[min(regex.groups, 1)])):
            raise UserError(f"dataset.group_pattern={pattern} does not match the name of {path}. Correct either one.")
        groups.append(group)
    return groups


def _find_metadata(listing: Listing, encoding: str | None) -> dict[str, list[Path]]:
    """Return the metadata table of each split, if the directory is a Hugging Face imagefolder or audiofolder."""
    paths = [path for path in map(Path, listing.ignored) if path.name.lower() in _METADATA_FILES]
    if not paths:
        return {}
    columns = read_sheet([listing.root / paths[0]], {FILE_NAME_COLUMN, "label"}, encoding).columns
    class_names = {directory[-1] for directory in listing.samples if directory and not split_within(directory[-1])}
    if FILE_NAME_COLUMN not in columns or ("label" not in columns and len(class_names) > 1):
        return {}
    by_split = tables_by_split(paths, listing.root, "Merge them into one metadata table.")
    return {split: [listing.root / path for path in paths] for split, paths in by_split.items()}


def _read_metadata(
    split: str,
    root: Path,
    files: dict[str, list[Path]],
    test_split: TestSplit,
    group_pattern: str | None,
    encoding: str | None,
) -> Records:
    try:
        records = table.read_files(split, root, files, table.TableOptions({}, test_split, encoding=encoding))
    except UserError as error:
        raise UserError(f"{error} The options for tables need dataset=table, with the same dataset.path.") from error
    if group_pattern is None:
        return records
    return replace(records, groups=_match_groups(group_pattern, list(map(str, next(iter(records.inputs.values()))))))
