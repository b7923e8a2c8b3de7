"""Finding a data set's files: `dataset.path`, else under `data_root`, else a download."""

import shutil
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from textwrap import shorten

from mmcl_bench.config.settings import DatasetSettings, Source
from mmcl_bench.data.cache import cached_folder
from mmcl_bench.data.readers.parquet import of_split
from mmcl_bench.data.readers.table_files import tables_by_split
from mmcl_bench.errors import UserError
from mmcl_bench.hashing import digest

_TIMEOUT_SECONDS = 10
_MAX_MESSAGE_LENGTH = 400
_CONVERTED = "refs/convert/parquet"  # the Hub converts other formats on a branch of its own


def locate(dataset: DatasetSettings, data_root: Path, cache_dir: Path) -> dict[str, Path]:
    """The folder for each of the reader's sources. With several, `dataset.path` is the folder that holds them all."""
    hub_source_count = sum(source.hub is not None for source in dataset.sources.values())
    if dataset.revision is not None and dataset.hub is None and (dataset.path or hub_source_count != 1):
        raise UserError(
            f"dataset.revision={dataset.revision} requires data from exactly one Hub repository, and no dataset.path. "
            "Unset it, or set dataset.sources.NAME.revision."
        )
    if dataset.hub is not None:
        return {"path": _own_from_hub(dataset, cache_dir)}
    if dataset.path is not None:
        if not dataset.path.exists():
            hint = " For a data set on the Hub, use dataset.hub=OWNER/NAME." * (dataset.name == "table")
            raise UserError(f"dataset.path={dataset.path} does not exist.{hint}")
        if len(dataset.sources) <= 1:
            return {next(iter(dataset.sources), "path"): dataset.path}
    root = dataset.path or data_root
    return {key: _locate_source(dataset, source, root, cache_dir) for key, source in dataset.sources.items()}


def describe_download_error(error: Exception) -> str:
    """Return the type and the message of `error`, on one line."""
    return f"{type(error).__name__}: {shorten(str(error), _MAX_MESSAGE_LENGTH)}"


def _locate_source(dataset: DatasetSettings, source: Source, root: Path, cache_dir: Path) -> Path:
    revision = source.hub and (dataset.revision or source.revision)
    missing = f"{dataset.name} is not in {root / source.folders[0]}"
    advice = "Put it there, or set data_root or dataset.path."
    if revision:  # files under `root` are of an unknown revision, so they are not used
        missing, advice = f"{dataset.name} at revision {revision} is not in the cache", "Check the revision."
    elif local := next((root / name for name in source.folders if (root / name).exists()), None):
        return local
    if not (source.hub or source.url):
        raise UserError(f"{missing}. {advice}")
    fetch = (
        partial(_from_hub, source.hub, revision, _train_and_test) if source.hub else partial(_from_url, str(source.url))
    )
    directory = _get_download_directory(cache_dir, source.hub, source.url, revision=revision)
    return _downloaded(directory, str(source.hub or source.url), fetch, missing, advice)


def _get_download_directory(cache_dir: Path, *addresses: str | None, **options: object) -> Path:
    return cache_dir / "downloads" / digest(*addresses, *(item for item in options.items() if item[1]))[:16]


def _own_from_hub(dataset: DatasetSettings, cache_dir: Path) -> Path:
    """`hub` is OWNER/NAME, or OWNER/NAME/SUBSET for one folder of the repository."""
    if dataset.path or not dataset.reader["_target_"].endswith(".table.read"):
        raise UserError("dataset.hub goes with dataset=table, in place of dataset.path.")
    owner, name, *subset = str(dataset.hub).split("/")
    join_tables = bool(dataset.reader.get("join_tables"))

    def choose(paths: list[Path]) -> list[Path]:
        inside = [path for path in paths if path.is_relative_to(Path(*subset))]
        found = tables_by_split(inside, dataset.hub, f"Choose one with dataset.hub={owner}/{name}/FOLDER.", join_tables)
        if any(path.parent.name.startswith("partial-") for shards in found.values() for path in shards):
            raise UserError(f"The Hub has converted only part of {dataset.hub}. Download it, and set dataset.path.")
        return [path for shards in found.values() for path in shards]

    folder = _get_download_directory(cache_dir, dataset.hub, revision=dataset.revision, join_tables=join_tables)
    fetch = partial(_from_hub, f"{owner}/{name}", dataset.revision, choose)
    advice = "Check dataset.hub and dataset.revision, or download the files and set dataset.path."
    return _downloaded(folder, str(dataset.hub), fetch, f"{dataset.hub} is not in the cache", advice).joinpath(*subset)


def _downloaded(folder: Path, address: str, fetch: Callable[[Path], None], missing: str, advice: str) -> Path:
    def download(new: Path) -> None:
        print(f"Downloading {address}", flush=True)
        try:
            fetch(new)
        except UserError:
            raise
        except Exception as error:  # each HTTP client has its own family of errors
            reason = describe_download_error(error)
            raise UserError(f"{missing}, and downloading {address} failed ({reason}). {advice}") from error

    return cached_folder(folder, download)


def _train_and_test(paths: list[Path]) -> list[Path]:
    shards = [path for path in paths if path.suffix == ".parquet"]
    return [*of_split(shards, "train"), *of_split(shards, "test")]


def _from_hub(
    repository: str, pinned_revision: str | None, choose: Callable[[list[Path]], list[Path]], folder: Path
) -> None:
    from huggingface_hub import HfApi
    from huggingface_hub.errors import RevisionNotFoundError

    hub = HfApi()
    # Parquet comes first, because it holds its images and recordings where other tables only name them.
    # The converted branch follows main, so a pinned revision cannot use it.
    revisions = [pinned_revision] if pinned_revision else ["main", _CONVERTED]
    for revision, suffix in (*((revision, ".parquet") for revision in revisions), (revisions[0], "")):
        try:  # this call fails at once without a network, where a download would retry for minutes
            info = hub.dataset_info(repository, revision=revision, timeout=_TIMEOUT_SECONDS)
        except RevisionNotFoundError:
            if pinned_revision:
                raise
            continue
        if files := choose([Path(file.rfilename) for file in info.siblings or [] if file.rfilename.endswith(suffix)]):
            print(f"Revision {info.sha}", flush=True)
            for file in files:
                hub.hf_hub_download(
                    repository, file.as_posix(), repo_type="dataset", revision=info.sha, local_dir=folder
                )
            return
    raise FileNotFoundError(f"revision {revisions[0]} has no tables")


def _from_url(url: str, folder: Path) -> None:
    from urllib.request import urlopen

    archive = folder / "download.zip"
    with urlopen(url, timeout=_TIMEOUT_SECONDS) as response, archive.open("wb") as file:
        shutil.copyfileobj(response, file)
    with zipfile.ZipFile(archive) as contents:
        contents.extractall(folder)
    archive.unlink()
