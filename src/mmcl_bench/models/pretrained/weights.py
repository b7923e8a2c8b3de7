"""Resolves a local directory or a Hub name to pretrained weights, and identifies them by content."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mmcl_bench.data.cache import file_stamps
from mmcl_bench.data.locate import describe_download_error
from mmcl_bench.errors import UserError
from mmcl_bench.hashing import digest, digest_files

_METADATA_FILES = ["*.json", "*.txt", "*.model", "*.jinja"]
_WEIGHT_FILES = ("*.safetensors", "pytorch_model*.bin")  # in order of preference
_TIMEOUT_SECONDS = 10
_ENCODER_KEYS = ("image", "audio", "text")


@dataclass(frozen=True)
class Weights:
    directory: Path
    version: str  # the Hub commit, or the SHA-256 of a local directory's files
    repository: str | None = None  # None for a local directory

    def download_if_missing(self, *patterns: str) -> None:
        """Download the Hub snapshot's metadata files unless a file matches one of `patterns`.

        A plain `AutoModel.from_pretrained` leaves weights in the Hub cache without their preprocessing files.
        """
        if self.repository and not _has_match(self.directory, patterns):
            with _report_download_failure(f"{patterns[0]} of {self.repository} is not in the Hub cache"):
                _download_snapshot(self.repository, self.version, _METADATA_FILES)


def weights_in(backbone: Mapping[str, Any], modalities: Collection[str]) -> dict[str, str]:
    """Return `Weights.version` for each node of `backbone` that loads weights, by key, such as "backbone.image"."""
    is_fused = "fusion" in backbone  # then it builds encoders only for `modalities`
    nodes = {f"backbone.{key}": backbone.get(key) for key in _ENCODER_KEYS if key in modalities or not is_fused}
    versions = {}
    for key, node in (nodes if is_fused else nodes | {"backbone": backbone}).items():
        if isinstance(node, Mapping) and node.get("pretrained"):
            revision = node.get("revision")
            versions[key] = locate_weights(str(node["pretrained"]), None if revision is None else str(revision)).version
    return versions


def pin_revisions(backbone: Mapping[str, Any], versions: Mapping[str, str]) -> dict[str, Any]:
    """Return `backbone` with each `revision` key set to the Hub commit in `versions`, a result of `weights_in`."""
    pinned = deepcopy(dict(backbone))
    for key, version in versions.items():
        node = pinned if key == "backbone" else pinned[key.removeprefix("backbone.")]
        if "revision" in node and re.fullmatch(r"[0-9a-f]{40}", version):
            node["revision"] = version
    return pinned


def locate_weights(name: str, revision: str | None = None) -> Weights:
    """Return the weights in the directory `name`, or else in the Hub repository `name` at `revision`."""
    if not all(find_spec(module) for module in ("transformers", "peft", "timm", "sentencepiece")):
        raise UserError("Pretrained backbones need an extra. In the checkout, run: pip install -e '.[pretrained]'")
    directory = Path(name).expanduser()
    if not directory.is_dir():
        snapshot = _get_hub_snapshot(name, revision)
        return Weights(snapshot, snapshot.name, name)
    if revision is not None:
        raise UserError(
            f"revision={revision} requires a Hub name, but pretrained={name} is a directory. Unset revision."
        )
    if not _has_match(directory, _WEIGHT_FILES):
        raise UserError(f"{directory} holds no weights. Give a directory that save_pretrained wrote, or a Hub name.")
    directory = directory.resolve()
    return Weights(directory, _hash_directory(directory, digest(list(file_stamps(directory)))))


@cache
def _hash_directory(directory: Path, stamps: str) -> str:
    """`stamps` only invalidates the memoized result."""
    return digest_files(path for pattern in (*_METADATA_FILES, *_WEIGHT_FILES) for path in directory.glob(pattern))


def _has_match(directory: Path, patterns: Iterable[str]) -> bool:
    return any(next(directory.glob(pattern), None) for pattern in patterns)


def _get_hub_snapshot(name: str, revision: str | None) -> Path:
    """A cached snapshot is used without a request, so compute nodes need no network and `main` does not move."""
    import huggingface_hub as hub

    at_revision = "" if revision is None else f" at revision {revision}"
    with _report_download_failure(f"{name}{at_revision} is neither a directory nor in the Hub cache"):
        config = hub.try_to_load_from_cache(name, "config.json", revision=revision)
        if isinstance(config, str) and _has_match(snapshot := Path(config).parent, _WEIGHT_FILES):
            return snapshot
        info = hub.model_info(name, revision=revision, timeout=_TIMEOUT_SECONDS)
        files = [Path(file.rfilename) for file in info.siblings or []]
        formats = [
            pattern for pattern in _WEIGHT_FILES if any(file.match(pattern) and not file.parent.name for file in files)
        ]
        if not formats:
            raise FileNotFoundError(f"the repository's root has no {' or '.join(_WEIGHT_FILES)}")
        _download_snapshot(name, revision, _METADATA_FILES)
        return _download_snapshot(name, revision, formats[:1])  # last, because weights mark a snapshot as complete


def _download_snapshot(name: str, revision: str | None, patterns: list[str]) -> Path:
    import huggingface_hub as hub

    return Path(str(hub.snapshot_download(name, revision=revision, allow_patterns=patterns, ignore_patterns=["*/*"])))


@contextmanager
def _report_download_failure(context: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each HTTP client has its own exception hierarchy
        raise UserError(
            f"{context}, and the download failed ({describe_download_error(error)}). For a machine without a network, "
            "run mmcl-fetch elsewhere first."
        ) from error
