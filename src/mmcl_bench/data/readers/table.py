"""A user's table: one file, or a directory with the files of each split."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Literal

from mmcl_bench.config.settings import Folder
from mmcl_bench.data.readers import cells
from mmcl_bench.data.readers.given_splits import GivenSplits, TestSplit
from mmcl_bench.data.readers.labels import (
    UNLABELLED_VALUES,
    find_label_list,
    find_unlabelled_value,
    normalize_integer,
    unify_spellings,
)
from mmcl_bench.data.readers.numbers import DecimalMark
from mmcl_bench.data.readers.table_columns import (
    ColumnChoices,
    add_split_from_file_names,
    assign_roles,
    get_expected_names,
)
from mmcl_bench.data.readers.table_files import find_tables
from mmcl_bench.data.readers.table_formats import read_sheet
from mmcl_bench.data.readers.table_rows import TableRows
from mmcl_bench.data.records import Origin, Records, numbered
from mmcl_bench.errors import UserError

_TEST_SPLIT_ADVICE = "For an unlabelled test split, set dataset.test_split=validation or cut."

NegativeLabels = Literal["keep", "drop"]


@dataclass(frozen=True)
class TableOptions:
    """The `dataset.*` keys of the same names, which conf/dataset/table.yaml describes."""

    columns: ColumnChoices
    test_split: TestSplit
    image_root: Path | None = None
    encoding: str | None = None
    decimal: DecimalMark | None = None
    sheet: str | None = None
    all_arrays: bool | None = None
    negative_labels: NegativeLabels | None = None


def read(
    split: str,
    path: Path,
    columns: ColumnChoices | None = None,
    test_split: TestSplit = "auto",
    *,
    image_root: Folder | None = None,
    encoding: str | None = None,
    decimal: DecimalMark | None = None,
    sheet: str | None = None,
    join_tables: bool | None = None,
    all_arrays: bool | None = None,
    negative_labels: NegativeLabels | None = None,
) -> Records:
    """Read `split` of the table file or directory `path`. conf/dataset/table.yaml describes the options."""
    if image_root is not None and not image_root.is_dir():
        raise UserError(f"dataset.image_root={image_root} is not a directory.")
    files, notes = find_tables(path, bool(join_tables))
    options = TableOptions(columns or {}, test_split, image_root, encoding, decimal, sheet, all_arrays, negative_labels)
    return read_files(split, path, files, options, notes)


def read_files(
    split: str, path: Path, files: dict[str, list[Path]], options: TableOptions, notes: Sequence[str] = ()
) -> Records:
    """Read `split` from `files`, the table files of each split under `path`. `notes` are printed with the result."""
    given, select_rows = _open_splits(path, files, options)

    def parse_training_names(role: str) -> list[str]:
        return [name for name in select_rows("train").parse_optional(role, cells.parse_name) or () if name]

    rows = select_rows(str(given.name_for(split)))
    notes = [*notes, *rows.sheet.notes, *given.notes, *rows.roles.notes]
    if options.negative_labels == "drop":
        rows = _drop_unlabelled_rows(rows, split, notes)
    names: dict[str, list[str]] = {}
    for role in ("label", "domain", "task"):
        if values := rows.parse_required(role, cells.parse_name):
            names[role], changes = unify_spellings(values, partial(parse_training_names, role))
            notes += changes
    labels, class_names = None, None
    if "label" in names:
        _refuse_label_lists(rows, names["label"])
        if options.negative_labels is None:
            _refuse_unlabelled_rows(rows, names["label"], partial(parse_training_names, "label"))
        labels, class_names = numbered(names["label"])
    groups = rows.parse_optional("group", cells.parse_name)
    decimal_mark = options.decimal or rows.infer_decimal_mark()
    if decimal_mark == "comma":
        notes.append("Numbers are read with a decimal comma.")
    return Records(
        rows.parse_inputs(str(options.image_root or rows.sheet.path.parent), decimal_mark),
        labels,
        class_names,
        names.get("domain"),
        rows.parse_required("answer", cells.parse_answers),
        has_test=given.test is not None,
        tasks=names.get("task"),
        origin=Origin(rows.locate_row, notes),
        groups=groups and [normalize_integer(group or "") for group in groups],
    )


def _open_splits(
    path: Path, files: dict[str, list[Path]], options: TableOptions
) -> tuple[GivenSplits, Callable[[str], TableRows]]:
    """Return the splits, from file names or the split column, and a function that returns the rows of one."""
    has_split_files = files.keys() != {"train"}
    choices: ColumnChoices = {**options.columns, "split": False} if has_split_files else options.columns

    @cache
    def read_rows(name: str) -> TableRows:
        root = path if path.is_dir() else None
        sheet = read_sheet(files[name], get_expected_names(choices), options.encoding, options.sheet, root)
        sheet = sheet if has_split_files else add_split_from_file_names(sheet)
        return TableRows(sheet, assign_roles(sheet, choices, bool(options.all_arrays)), range(sheet.row_count))

    if has_split_files:
        return GivenSplits.of(files, options.test_split, path), read_rows
    rows = read_rows("train")
    splits = rows.parse_required("split", cells.parse_split) or ["train"] * rows.sheet.row_count

    def select_rows(name: str) -> TableRows:
        return replace(rows, indices=[index for index, split in enumerate(splits) if split == name])

    return GivenSplits.of(set(splits), options.test_split, rows.sheet.path), select_rows


def _drop_unlabelled_rows(rows: TableRows, split: str, notes: list[str]) -> TableRows:
    """Return `rows` without those whose label is a placeholder, and append their count to `notes`."""
    if "label" not in rows.roles.columns:
        return rows
    column = rows.sheet.get_column(rows.roles.columns["label"][0])
    kept = [index for index in rows.indices if normalize_integer(str(column[index]).strip()) not in UNLABELLED_VALUES]
    if not kept:
        raise UserError(f"Every row of the {split} split of {rows.sheet.path} is unlabelled. {_TEST_SPLIT_ADVICE}")
    if dropped_count := len(rows.indices) - len(kept):
        notes.append(f"Dropped {dropped_count:,} rows with a negative label from the {split} split.")
    return replace(rows, indices=kept)


def _refuse_label_lists(rows: TableRows, labels: list[str]) -> None:
    if label := find_label_list(dict.fromkeys(labels)):
        raise UserError(
            f"{rows.locate_row(labels.index(label))}: the label {label!r} is a list of labels, and multi-label "
            "classification is not supported. Give each row one class name, such as sea+sky for a combination."
        )


def _refuse_unlabelled_rows(rows: TableRows, labels: list[str], get_training_labels: Callable[[], list[str]]) -> None:
    negative = [row for row, label in enumerate(labels) if label[0] == "-"]
    if negative and (value := find_unlabelled_value({*labels, *get_training_labels()})):
        advice = f" {_TEST_SPLIT_ADVICE}" if len(negative) == len(labels) else ""
        raise UserError(
            f"{rows.locate_row(negative[0])}: the label {value}, in {len(negative):,} of {len(labels):,} rows, usually "
            "marks a row without a label. Set dataset.negative_labels=drop to drop those rows, or "
            f"dataset.negative_labels=keep if {value} is a class.{advice}"
        )
