"""A reader's splits as tables, decoded once into the cache."""

import json
import shutil
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mmcl_bench.config.settings import DatasetSettings
from mmcl_bench.config.sources import package_digest, plugin_digest
from mmcl_bench.data.cache import (
    DamagedCacheError,
    cached_folder,
    file_stamps,
    read_array,
    read_json,
    stamp,
    write_array,
)
from mmcl_bench.data.checksums import is_intact
from mmcl_bench.data.contents import compare_contents
from mmcl_bench.data.decode import decode_column
from mmcl_bench.data.grouping import factorize_hashes, find_connected_groups
from mmcl_bench.data.records import Array, Items, Origin, Records, Rows, distinct_answers, distinct_items
from mmcl_bench.data.splits import cap_per_class
from mmcl_bench.data.stored_columns import (
    hash_items,
    move_arrays,
    read_column,
    read_measurements,
    write_arrays,
    write_texts,
)
from mmcl_bench.data.table import Table
from mmcl_bench.errors import UserError
from mmcl_bench.files import write_atomically
from mmcl_bench.hashing import digest, digest_files

_APPLIED_AFTER_DECODING = {
    "name",
    "modalities",
    "sources",
    "objective",
    "scorer",
    "question",
    "template",
    "class_phrases",
    "test_fraction",
}
_NEVER_DATA = (".log", ".out", ".err", ".py", ".ipynb", ".sh", ".md")  # often edited in a data set's folder


@dataclass
class Findings:
    """What was learnt about a user's files while decoding them. It is no part of the data's fingerprint."""

    users_own: bool = False
    notes: list[str] = field(default_factory=list)
    class_places: dict[str, str] = field(default_factory=dict)  # where each class first appears
    gap_places: dict[str, str] = field(default_factory=dict)  # where each modality is first missing
    file_modalities: dict[str, str] = field(default_factory=dict)  # whose items are all files, with a digest of those
    outside: list[str] = field(default_factory=list)  # files that were read from beyond the data set's path
    outside_stamps: str = ""


@dataclass(frozen=True)
class Split:
    table: Table
    has_test: bool  # whether the data set has a test split of its own
    findings: Findings


class DecodedSplits:
    """The cache has one entry for a reader's code, options, paths and split. It is replaced when a file changes."""

    def __init__(
        self, dataset: DatasetSettings, reader: partial[Records], cache_dir: Path, run_folders: Collection[Path] = ()
    ) -> None:
        self.dataset, self.reader, self.cache_dir = dataset, reader, cache_dir
        self.fingerprints: list[str] = []
        plugin = plugin_digest(dataset.reader["_target_"])
        paths = [value for value in reader.keywords.values() if isinstance(value, Path)]
        options = dataset.model_dump(exclude=_APPLIED_AFTER_DECODING)
        self.stamps = [
            entry
            for path in paths
            for entry in file_stamps(path, run_folders)
            if plugin or not entry[0].endswith(_NEVER_DATA)
        ]
        self.key = digest(package_digest("data"), options, paths)
        self.version = digest(plugin, self.stamps)
        # Nothing says which files a plug-in reads beyond its paths, so its records are part of the key.
        self.read_every_time = plugin is not None

    def read(self, split: str) -> Split:
        try:
            return self._read(split)
        except DamagedCacheError:  # a job that saw newer files replaced the entry while it was being read
            return self._read(split)

    def _read(self, split: str) -> Split:
        folder, findings = self._get_entry(split)
        facts = read_json(folder / "facts.json")
        digests = facts["digests"]

        def load_array(name: str) -> Array:
            return np.array(read_array(folder / f"{name}.npy"))

        table = Table(
            {name: read_column(folder, str(k), digests[f"values-{k}"]) for k, name in enumerate(facts["modalities"])},
            load_array("labels"),
            facts["class_names"],
            load_array("domains"),
            read_column(folder, "answers", digests["values-answers"]) if "values-answers" in digests else None,
            load_array("tasks") if "tasks" in digests else None,
            group_hashes=load_array("groups") if "groups" in digests else None,
        )
        if not is_intact(folder):  # an optional file that was deleted meanwhile would pass for absent
            raise DamagedCacheError(f"{folder} changed while it was being read. Run again.")
        self.fingerprints.append(digest(facts))
        return Split(table, facts["has_test"], findings)

    def _get_entry(self, split: str) -> tuple[Path, Findings]:
        """Return the directory `KEY-VERSION[-OUTSIDE_STAMPS]` for the files as they are now, and delete the others."""
        records = self.reader(split) if self.read_every_time else None
        root, key = self.cache_dir / "decoded", digest(self.key, split)[:24]
        name = f"{key}-{digest(self.version, records and _content_key(records))[:24]}"

        def list_entries(prefix: str) -> list[Path]:
            return [path for path in root.glob(f"{prefix}*") if not path.suffix]  # without locks and partial entries

        def populate(directory: Path) -> None:
            previous = next(filter(is_intact, list_entries(key)), None)
            self._decode(records or self.reader(split), split, directory, previous)

        def open_entry(directory: Path) -> tuple[Path, Findings]:
            return directory, Findings(**read_json(cached_folder(directory, populate) / "findings.json"))

        # Which files a table names is known only from reading it, so any entry for that table lists them.
        folder, findings = open_entry(next(iter(list_entries(name)), root / name))
        if (outside_stamps := _stamps_of(findings.outside)) != findings.outside_stamps:
            folder, findings = open_entry(root / f"{name}-{outside_stamps[:24]}")
        for stale in set(list_entries(key)) - {folder}:
            shutil.rmtree(stale, ignore_errors=True)  # a running job keeps the arrays that it has mapped
        return folder, findings

    def _decode(self, records: Records, split: str, folder: Path, previous: Path | None) -> None:
        where = f"the {split} split of {self.dataset.name}"
        class_names, labels, domains = records.checked(where)
        rows = self._kept_rows(records, split, class_names, labels, domains)
        arrays = {"labels": labels[rows], "domains": domains[rows]}
        if records.tasks is not None:
            arrays["tasks"] = np.asarray(records.tasks, str)[rows]
        if (group_hashes := _hash_groups(records, rows)).any():
            arrays["groups"] = group_hashes
        digests = {}
        if records.answers is not None:
            texts, arrays["index-answers"] = distinct_answers(records.answers, rows)
            digests["values-answers"] = write_texts(folder, "answers", texts)

        origin, findings = records.origin, Findings(records.origin is not None, [*records.notes])
        found = {name: self._distinct(name, items, rows, origin, findings) for name, items in records.inputs.items()}
        if origin:
            _survey(origin, rows, {name: index for name, (_, index) in found.items()}, findings)
            if class_names:
                present, first = np.unique(labels[rows], return_index=True)
                findings.class_places = {
                    class_names[c]: origin.place(k) for c, k in zip(present, rows[first], strict=True)
                }
            found = {name: pair for name, pair in found.items() if len(pair[0])}
        findings.outside_stamps = _stamps_of(findings.outside)

        place = origin.place if origin else None
        for k, (modality, (first_rows, index)) in enumerate(found.items()):
            if not len(first_rows):
                raise UserError(f"No row in {where} has any {modality}.")
            arrays[f"index-{k}"], items = index, records.inputs[modality]
            measurements: dict[int, Sequence[float]] = {}
            chunks = decode_column(modality, items, first_rows, self.dataset.decoding, place, measurements)
            if modality == "text":
                digests[f"values-{k}"] = write_texts(folder, str(k), next(chunks).tolist())
                continue
            if not (previous and _reuse_column(previous, modality, findings, folder, str(k))):
                write_arrays(folder, str(k), first_rows, chunks, measurements)
            digests[f"values-{k}"] = digest_files([folder / f"values-{k}.npy"])
            if modality == "audio" and (seconds := read_measurements(folder, str(k))) is not None:
                findings.notes.append(
                    f"Recordings in the {split} split that are cut to dataset.audio_seconds="
                    f"{self.dataset.audio_seconds:g}: {np.isfinite(seconds).sum():,}. The longest has "
                    f"{np.nanmax(seconds):.1f} s."
                )
        for name, array in arrays.items():
            write_array(folder / f"{name}.npy", len(array), [array])
            digests[name] = digest_files([folder / f"{name}.npy"])
        facts: dict[str, Any] = {"modalities": list(found), "class_names": class_names, "has_test": records.has_test}
        facts["digests"] = digests
        write_atomically(folder / "facts.json", json.dumps(facts).encode())
        write_atomically(folder / "findings.json", json.dumps(asdict(findings)).encode())

    def _kept_rows(self, records: Records, split: str, class_names: list[str], labels: Rows, domains: Array) -> Rows:
        dataset, rows = self.dataset, np.arange(len(labels))
        if kept := dataset.keep_classes:
            rows = np.flatnonzero(np.isin(labels, [c for c, name in enumerate(class_names) if name in kept]))
            if (unknown := set(kept) - set(class_names)) and (split == "train" or not len(rows)):
                raise UserError(
                    f"dataset.keep_classes has {min(unknown)!r}, which the {split} split of {dataset.name} lacks."
                )
        if limit := (split == "test" and dataset.max_test_per_class) or dataset.max_per_class:
            pictures = records.inputs.get("image", labels)
            if records.origin and "image" in records.inputs:
                images = compare_contents("image", pictures, rows, records.origin.place).index
            else:
                images = distinct_items(pictures, rows)[1]
            if (group_hashes := _hash_groups(records, rows)).any():
                images = find_connected_groups(len(rows), [images, factorize_hashes(group_hashes)])
            strata = domains if records.tasks is None else np.char.add(domains, np.asarray(records.tasks, str))
            rows = rows[cap_per_class(labels[rows], strata[rows], images, limit, dataset.split_seed)]
        return rows

    def _distinct(
        self, modality: str, items: Items, rows: Rows, origin: Origin | None, findings: Findings
    ) -> tuple[Rows, Rows]:
        if origin is None or modality == "text":
            return distinct_items(items, rows)
        contents = compare_contents(modality, items, rows, origin.place)
        if len(contents.marks) == len(contents.first_rows):
            findings.file_modalities[modality] = digest(contents.marks)
        findings.outside += sorted(set(contents.files) - {entry[0] for entry in self.stamps})
        return contents.first_rows, contents.index


def _survey(origin: Origin, rows: Rows, indices: dict[str, Rows], findings: Findings) -> None:
    """Refuse a row without any input, and record the gaps of the others."""
    gaps = {modality: index < 0 for modality, index in indices.items()}
    if (empty := np.all(list(gaps.values()), axis=0)).any():
        raise UserError(
            f"{origin.place(rows[empty.argmax()])} has no {' or '.join(gaps)}. Fill it in or remove the row."
        )
    findings.gap_places = {modality: origin.place(rows[gap.argmax()]) for modality, gap in gaps.items() if gap.any()}
    findings.notes += origin.notes


def _hash_groups(records: Records, rows: Rows) -> Array:
    if records.groups is None:
        return np.zeros(len(rows), np.uint64)
    groups = (records.groups[row] for row in rows.tolist())
    return hash_items(None if group is None or group == "" else str(group).encode() for group in groups)


def _reuse_column(previous: Path, modality: str, findings: Findings, directory: Path, name: str) -> bool:
    """Move `modality` out of the entry `previous` if it was decoded from files of the same content."""
    files_digest = findings.file_modalities.get(modality)
    if not files_digest or read_json(previous / "findings.json")["file_modalities"].get(modality) != files_digest:
        return False
    return move_arrays(previous, str(read_json(previous / "facts.json")["modalities"].index(modality)), directory, name)


def _stamps_of(files: list[str]) -> str:
    return digest([stamp(file) for file in files])


def _content_key(records: Records) -> str:
    import joblib

    media = [
        items for modality, items in records.inputs.items() if modality != "text" and isinstance(items, list | tuple)
    ]
    files = sorted({Path(item) for items in media for item in items if isinstance(item, Path | str)})
    return digest(joblib.hash(records), [list(file_stamps(file)) for file in files])
