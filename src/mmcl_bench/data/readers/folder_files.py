"""Listing the samples of a directory tree, apart from stray files."""

import os
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from mmcl_bench.data.names import listed, tidy
from mmcl_bench.data.readers.folder_levels import LAYOUT_ADVICE, Directory
from mmcl_bench.data.readers.media_types import MODALITIES, get_media_type
from mmcl_bench.data.walk import files_under
from mmcl_bench.errors import UserError

Sample = dict[str, str]  # a file path for each modality

_MAX_STRAY_FILES = 3


@dataclass
class Listing:
    """The files under `root`. Files of different modalities with one stem, such as 7.jpg and 7.wav, are one sample."""

    root: Path
    samples: dict[Directory, list[Sample]] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)  # relative paths
    unsupported: list[tuple[Directory, str]] = field(default_factory=list)  # media that is not a sample's sidecar


def get_sample_path(sample: Sample) -> str:
    return next(iter(sample.values()))


def list_files(root: Path, skipped: Collection[Path]) -> Listing:
    """List the files under `root`, without the directories `skipped`."""
    listing = Listing(root)
    for parent, files in files_under(root, skipped):
        relative = Path(parent).relative_to(root)
        samples: list[Sample] = []
        by_stem: dict[str, Sample] = {}
        unsupported = []
        for file in files:
            stem, media_type = file.name.rpartition(".")[0], get_media_type(file.name)
            if media_type is None or media_type not in MODALITIES:
                listing.ignored.append(str(relative / file.name))
                if media_type:
                    unsupported.append((stem, file.path))
                continue
            if stem not in by_stem or media_type in by_stem[stem]:
                by_stem[stem] = {}
                samples.append(by_stem[stem])
            by_stem[stem][media_type] = file.path
        if samples:
            listing.samples.setdefault(_decode_names(relative, root), []).extend(samples)
        else:  # beside the classes, where one may be called .NET
            hidden = [entry for entry in sorted(Path(parent).glob(".*")) if entry.is_dir()]
            listing.ignored += [f"{relative / entry.name}/" for entry in hidden]
        listing.unsupported += [
            (_decode_names(relative, root), path) for stem, path in unsupported if stem not in by_stem
        ]
    return listing


def remove_stray_files(listing: Listing) -> None:
    """Move media files that are not samples to `listing.ignored`, and raise UserError for those that may be."""
    if not listing.samples:
        if listing.unsupported:
            raise _build_format_error(listing.unsupported[0][1])
        found = f", only {listed(listing.ignored, 3)}" if listing.ignored else ""
        raise UserError(f"{listing.root} contains no images or recordings{found}. For a table, use dataset=table.")
    modality_counts = Counter(modality for samples in listing.samples.values() for row in samples for modality in row)
    if modality_counts.total() > 2:  # a modality with one unpaired file, such as labels.npy, cannot be learned
        lone = [{modality} for modality, count in modality_counts.items() if count == 1]
        for directory in list(listing.samples) if lone else ():
            _ignore_samples(listing, directory, [row for row in listing.samples[directory] if row.keys() in lone])
    _ignore_files_above_classes(listing)
    depth = Counter(map(len, listing.samples)).most_common(1)[0][0]
    typical = next(get_sample_path(rows[0]) for directory, rows in listing.samples.items() if len(directory) == depth)
    if outlier := next((rows[0] for directory, rows in listing.samples.items() if len(directory) != depth), None):
        raise UserError(
            f"{get_sample_path(outlier)} is not at the same directory depth as {typical}, so its class is ambiguous. "
            f"Move it, or set dataset.path to a subdirectory. {LAYOUT_ADVICE}"
        )
    for directory, path in listing.unsupported:
        is_sample_type = str(get_media_type(path)).removeprefix("unsupported ") in modality_counts
        if len(directory) == depth and (is_sample_type or directory not in listing.samples):
            raise _build_format_error(path)


def _ignore_files_above_classes(listing: Listing) -> None:
    """Ignore a few files, such as cover.jpg, in a directory that has several directories of samples below it."""
    descendant_counts = Counter(path[:depth] for path in listing.samples for depth in range(len(path)))
    for directory, samples in list(listing.samples.items()):
        if descendant_counts[directory] > 1 and len(samples) <= _MAX_STRAY_FILES:
            _ignore_samples(listing, directory, samples)


def _ignore_samples(listing: Listing, directory: Directory, samples: list[Sample]) -> None:
    listing.ignored += [os.path.relpath(path, listing.root) for sample in samples for path in sample.values()]
    listing.samples[directory] = [sample for sample in listing.samples[directory] if sample not in samples]
    if not listing.samples[directory]:
        del listing.samples[directory]


def _build_format_error(path: str) -> UserError:
    return UserError(f"{path} is in an unsupported format. Convert it to JPEG, PNG, WAV or FLAC.")


def _decode_names(relative: Path, root: Path) -> Directory:
    for name in relative.parts:
        if name.encode(errors="replace").decode() != name:
            raise UserError(f"The directory name {os.fsencode(name)!r} in {root} is not UTF-8. Rename it.")
    return tuple(tidy(name) or name for name in relative.parts)
