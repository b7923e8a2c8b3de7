"""Tiny-ImageNet and mini-ImageNet, in their original layouts or as Parquet."""

import re
from fnmatch import fnmatchcase
from itertools import dropwhile
from pathlib import Path

from mmcl_bench.data.names import tidy
from mmcl_bench.data.readers import parquet
from mmcl_bench.data.readers.delimited import DELIMITERS
from mmcl_bench.data.readers.grids import TOTAL_CAPTION
from mmcl_bench.data.readers.labels import normalize_keyword, unify_spellings
from mmcl_bench.data.readers.layout import IMAGE, find_files, require_files
from mmcl_bench.data.readers.table_formats import read_required_columns
from mmcl_bench.data.readers.text_files import TextFile, read_text_file
from mmcl_bench.data.records import Records
from mmcl_bench.errors import UserError


def read_tiny(split: str, path: Path, encoding: str | None = None) -> Records:
    """The labelled validation images are the test split: the official test images have no labels."""
    if parquet.split_files(path, split):
        return parquet.read(split, path)
    root = require_files(path, "wnids.txt")[0].parent
    if split == "train":
        files = require_files(root / "train", f"*/images/{IMAGE}")
        return Records({"image": files}, [file.parents[1].name for file in files])
    file = read_text_file(require_files(root / "val", "val_annotations.txt")[0], encoding)
    rows = sorted(_parse_annotations(file))
    images = [root / "val" / "images" / name for name, _ in rows]
    return Records({"image": images}, [label for _, label in rows], notes=[file.encoding_note])


def _parse_annotations(file: TextFile) -> list[tuple[str, str]]:
    """Return the file name and class of each row, without title rows above them or a row of totals below."""
    lines = enumerate(file.text.split("\n"), 1)
    rows = [(number, cells) for number, line in lines if (cells := re.findall(rf'[^\s"{DELIMITERS}]+', tidy(line)))]
    rows = list(dropwhile(lambda row: not fnmatchcase(row[1][0].lower(), IMAGE), rows))
    if rows and TOTAL_CAPTION.fullmatch(rows[-1][1][0]):
        rows.pop()
    if not rows:
        raise UserError(f"{file.path} lists no images. Download it again.")
    for number, cells in rows:
        if len(cells) < 2 or cells[1].isdigit() or not fnmatchcase(cells[0].lower(), IMAGE):
            raise UserError(
                f"{file.path}, line {number} does not start with a file name and a class. Download it again."
            )
    return [(cells[0], normalize_keyword(cells[1])) for _, cells in rows]


def read_mini(split: str, path: Path, encoding: str | None = None) -> Records:
    """From `images/` with CSV lists, or from `train/CLASS/` and `test/CLASS/`."""
    if parquet.split_files(path, split):
        return parquet.read(split, path)
    if not (lists := find_files(path, "train.csv")):
        files = require_files(path, f"{split}/*/{IMAGE}")
        return Records({"image": files}, [file.parent.name for file in files])
    # The few-shot lists give each of train, val and test its own classes. Continual learning pools all 100.
    few_shot = bool(find_files(lists[0].parent, "val.csv", depth=1))
    names = ["train", "val", "test"] if few_shot else [split]
    file_names, labels, notes = [], [], []
    for name in names:
        table = require_files(lists[0].parent, f"{name}.csv")[0]
        (table_files, table_labels), table_notes = read_required_columns(table, ["filename", "label"], encoding)
        file_names += table_files
        labels += table_labels
        notes += table_notes
    labels, changes = unify_spellings(labels, lambda: labels)
    images = require_files(path, "images")[0]
    return Records(
        {"image": [images / name for name in file_names]}, labels, has_test=not few_shot, notes=notes + changes
    )
