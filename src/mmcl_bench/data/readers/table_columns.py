"""Assigning roles to the columns of a user's table."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import filterfalse, islice
from typing import Any, Literal

import numpy as np

from mmcl_bench.data.names import listed, split_within
from mmcl_bench.data.readers import cells
from mmcl_bench.data.readers.media_types import get_media_type
from mmcl_bench.data.readers.sheets import Sheet, normalize_column_name
from mmcl_bench.errors import UserError

_INPUT_ROLES = ("image", "audio", "text", "question")
_TARGET_ROLES = ("answer", "label")
_METADATA_ROLES = ("domain", "task", "split", "group")
ROLES = (*_INPUT_ROLES, *_TARGET_ROLES, *_METADATA_ROLES)
FILE_NAME_COLUMN = "file_name"  # of Hugging Face's imagefolder and audiofolder

# None selects the column with the role's own name, and False none. Any other key names a modality of features.
ColumnChoice = str | list[str] | Literal[False] | None
ColumnChoices = Mapping[str, ColumnChoice]

# Names that the encoders' ModuleDict, or a backbone's own config, already uses.
_RESERVED = "answer name frozen fusion decoder pretrained keys values items type train training eval modules parameters"
_RESERVED += " buffers children float double half to cpu apply update pop clear forward compile"
# A row index reveals the label of a sorted table.
_INDEX_COLUMN = re.compile(r"id|idx|index|unnamed:_\d+|__index_level_\d+__")
_COPY_SUFFIX = re.compile(r"[_-](id|idx|index|name|text|code|encoded)$")  # label_id beside label
_SAMPLE_CELL_COUNT = 20


@dataclass(frozen=True)
class Roles:
    columns: dict[str, list[str]]  # by role
    features: dict[str, list[str]]  # by modality
    notes: list[str]


def get_expected_names(choices: ColumnChoices) -> set[str]:
    """Return the column names by which the header is recognised."""
    return {*ROLES, FILE_NAME_COLUMN, *(name for choice in choices.values() for name in _list_patterns(choice))}


def assign_roles(sheet: Sheet, choices: ColumnChoices, all_arrays: bool = False) -> Roles:
    """Resolve `dataset.columns` against the header of `sheet`.

    Args:
        sheet: The table.
        choices: The value of `dataset.columns`.
        all_arrays: Whether every unassigned column of arrays becomes a modality, even beside a named input.
    """
    chosen, notes = _resolve_choices(sheet, choices)
    unassigned = [name for name in sheet.columns if not any(name in names for names in chosen.values())]
    defaults = {role: [role] for role in ROLES if choices.get(role) is None and role in unassigned}
    for name in unassigned:
        if (role := _get_file_name_role(sheet, name)) and choices.get(role) is None:
            defaults.setdefault(role, [name])
    columns = {role: names for role in ROLES if (names := (defaults | chosen).get(role))}
    features = {key: names for key, names in chosen.items() if key not in ROLES}
    _check_assignment(columns, features)

    arrays = [name for name in unassigned if name not in ROLES and _contains_arrays(sheet, name)]
    if all_arrays:
        selected = arrays
    elif choices.get("features") is not None:
        selected = []
    elif "features" in arrays or features or columns.keys() & _INPUT_ROLES:
        selected = [name for name in arrays if name == "features"]
    else:
        selected = _select_input_arrays(sheet, arrays)
    if selected:
        notes.append(f"Array columns used as inputs: {listed(selected)}.")
    features |= {name: [name] for name in selected}
    _check_required_roles(sheet, columns.keys(), bool(features))

    used = {name for names in (*columns.values(), *features.values()) for name in names}
    if unused := [name for name in sheet.columns if name not in used]:
        notes.append(f"Columns not used: {listed(unused)}.")
    if unused_arrays := [name for name in arrays if name not in used]:
        override = f"+dataset.columns.{_to_modality_name(unused_arrays[0])}={unused_arrays[0]}"
        notes.append(f"To use an array column as an input, add '{override}', or set dataset.all_arrays=true.")
    return Roles(columns, {_to_modality_name(key): names for key, names in features.items()}, notes)


def add_split_from_file_names(sheet: Sheet) -> Sheet:
    """Return `sheet` with a `split` column, if every `file_name` starts with a split's directory, as in train/0.png."""
    if "split" in sheet.columns or FILE_NAME_COLUMN not in sheet.columns:
        return sheet
    paths = (re.split(r"[/\\]", str(name)) for name in sheet.columns[FILE_NAME_COLUMN])
    splits = [split_within(parts[0]) if len(parts) > 1 else None for parts in paths]
    return replace(sheet, columns=sheet.columns | {"split": splits}) if all(splits) and "train" in splits else sheet


def _list_patterns(choice: ColumnChoice) -> list[str]:
    return [normalize_column_name(name) for name in (choice if isinstance(choice, list) else [choice]) if name]


def _resolve_choices(sheet: Sheet, choices: ColumnChoices) -> tuple[dict[str, list[str]], list[str]]:
    """Return the columns that each key of `choices` names, and a note on what each pattern matched."""
    patterns = {key: names for key in choices if (names := _list_patterns(choices[key]))}
    chosen = {key: [name for name in names if name in sheet.columns] for key, names in patterns.items()}
    notes = []
    # Targets are resolved first, so that the patterns of inputs can exclude them.
    for key in sorted(patterns, key=lambda key: (key not in ROLES, key in _INPUT_ROLES)):
        role_columns = {name for role in ROLES if role != key for name in (role, *chosen.get(role, ()))}
        targets = {name for role in _TARGET_ROLES for name in (role, *chosen.get(role, ()))}
        chosen[key] = []
        for pattern in patterns[key]:
            matches = [] if pattern in sheet.columns else [name for name in sheet.columns if fnmatchcase(name, pattern)]
            excluded = [
                name
                for name in matches
                if key not in (*_TARGET_ROLES, *_METADATA_ROLES)
                if name in role_columns or _INDEX_COLUMN.fullmatch(name) or _COPY_SUFFIX.sub("", name) in targets
            ]
            names = [name for name in matches if name not in excluded]
            exclusions = f" Excluded, as an index or for another role: {listed(excluded)}." if excluded else ""
            if matches and not names:
                raise UserError(f"dataset.columns.{key}={pattern} matches no input column.{exclusions}")
            if matches:
                notes.append(f"dataset.columns.{key}={pattern} matched: {listed(names, 20)}.{exclusions}")
            chosen[key] += names or [pattern]
        for name in chosen[key]:
            sheet.get_column(name, f"Correct dataset.columns.{key}.")
    return chosen, notes


def _check_assignment(columns: dict[str, list[str]], features: dict[str, list[str]]) -> None:
    for role, names in columns.items():
        if len(names) > 1 and role not in ("text", "question"):
            raise UserError(f"dataset.columns.{role} takes one column, not {listed(names)}.")
    targets = {name: role for role in _TARGET_ROLES for name in columns.get(role, ())}
    for key, names in (columns | features).items():
        forbidden = targets if key in _INPUT_ROLES else {} if key in ROLES else {*_TARGET_ROLES, *targets}
        if leaked := [name for name in names if name in forbidden]:
            raise UserError(f"dataset.columns.{key} includes the target column {leaked[0]}. Name only the inputs.")


def _check_required_roles(sheet: Sheet, roles: Collection[str], has_features: bool) -> None:
    header = f"Its header has: {listed(sheet.columns, 20)}."
    if not (has_features or set(roles) & set(_INPUT_ROLES)):
        raise UserError(
            f"{sheet.path} has no column named image, audio, text or question. {header} Name the input, as in "
            "dataset.columns.text=NAME, or for numbers 'dataset.columns.features=[NAME,NAME]'."
        )
    if not (set(roles) & set(_TARGET_ROLES) or set(roles) >= {"image", "text"}):
        raise UserError(
            f"{sheet.path} has no column named label or answer. {header} Name it, as in dataset.columns.label=NAME."
        )


def _sample_cells(sheet: Sheet, name: str) -> list[Any]:
    return list(islice(filterfalse(cells.is_empty, sheet.columns[name]), _SAMPLE_CELL_COUNT))


def _get_file_name_role(sheet: Sheet, name: str) -> str | None:
    """Return "image" or "audio" if `name` is a `file_name` column of such files."""
    if name not in (FILE_NAME_COLUMN, f"image_{FILE_NAME_COLUMN}", f"audio_{FILE_NAME_COLUMN}"):
        return None
    media_type = next((get_media_type(str(cell).strip()) for cell in _sample_cells(sheet, name)), None)
    return media_type if media_type in _INPUT_ROLES else None


def _contains_arrays(sheet: Sheet, name: str) -> bool:
    """Decide by the majority of the first cells, so that an invalid cell is reported instead of hiding the column."""
    sample = _sample_cells(sheet, name)
    return 0 < len(sample) <= 2 * sum(map(cells.is_array, sample))


def _select_input_arrays(sheet: Sheet, names: list[str]) -> list[str]:
    """Select the inputs of a table without a named one. Lists of integers may be annotators' votes."""
    if len(names) <= 1:
        return names
    if real_valued := [name for name in names if any(map(_is_real_valued, _sample_cells(sheet, name)))]:
        return real_valued
    raise UserError(
        f"{sheet.path} has several columns of integer lists, which may be inputs or annotations: {listed(names)}. Name "
        "the input with dataset.columns.features=NAME, or set dataset.all_arrays=true."
    )


def _is_real_valued(cell: Any) -> bool:
    if isinstance(cell, str):
        return cells.is_array_file(cell) or "." in cell
    return cells.is_array(cell) and np.asarray(cell).dtype.kind == "f"


def _to_modality_name(column: str) -> str:
    name = re.sub(r"\W+", "_", column).strip("_") or "features"
    return f"{name}_features" if name in (*ROLES, *_RESERVED.split()) else name
