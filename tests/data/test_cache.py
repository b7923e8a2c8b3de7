import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from own_data import load, picture, shades, texts, tone, write

from mmcl_bench.data import checksums, decode
from mmcl_bench.data.cache import cached_folder, read_array, write_array

VALUES = np.arange(1, 2**20, dtype=np.int64)  # 8 MiB, so only a sample of it is verified
ARRAY_PATH = Path("entry/values.npy")


def read_entry(directory="entry"):
    """Return the cached array, and whether it was rebuilt."""
    calls = []

    def populate(new_directory):
        calls.append(new_directory)
        write_array(new_directory / "values.npy", len(VALUES), [VALUES])

    return np.array(read_array(cached_folder(Path(directory), populate) / "values.npy")), bool(calls)


def write_zeros(offset, byte_count, keep_times):
    stat = ARRAY_PATH.stat()
    with ARRAY_PATH.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(byte_count))
    os.utime(ARRAY_PATH, ns=(stat.st_atime_ns, stat.st_mtime_ns + (0 if keep_times else 10**9)))


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda: write_zeros(128, VALUES.nbytes, keep_times=True),
        lambda: write_zeros(3_000_000, 2**18, keep_times=True),
        lambda: write_zeros(50_000, 8, keep_times=False),
        lambda: os.truncate(ARRAY_PATH, 1000),
        ARRAY_PATH.unlink,
        lambda: Path("entry/.checksums").write_bytes(bytes(100)),
        Path("entry/.checksums").unlink,
    ],
    ids=["zeroed", "zeroed extent", "one value", "truncated", "deleted", "zeroed manifest", "no manifest"],
)
def test_a_corrupt_entry_is_rebuilt_once(corrupt):
    read_entry()
    corrupt()
    values, was_rebuilt = read_entry()
    assert was_rebuilt and np.array_equal(values, VALUES)
    assert not read_entry()[1]


def test_a_copied_entry_is_reused_and_read_in_full_only_once(monkeypatch):
    read_entry()
    shutil.copytree("entry", "copy", copy_function=shutil.copyfile)
    os.utime("copy/values.npy", (1, 1))
    assert not read_entry("copy")[1]
    monkeypatch.delattr(checksums, "_compute_full_checksum")
    assert not read_entry("copy")[1] and not read_entry()[1]


def test_a_download_without_a_manifest_is_kept():
    Path("download").mkdir()
    Path("download/train.parquet").write_text("rows")
    assert (cached_folder(Path("download"), pytest.fail) / "train.parquet").read_text() == "rows"


FOLDER = ("dataset=folder", "dataset.path=d", "cache_dir=cache")
TABLE = ("dataset=table", "dataset.path=t.csv", "cache_dir=cache")


def write_images():
    for shade in range(1, 11):
        picture(f"d/{shade % 2}/{shade}.png", shade)


def load_shades(*overrides):
    data = load(*overrides)
    return sorted(shades(data.train) + shades(data.test))


def count_cache_bytes():
    return sum(path.stat().st_size for path in Path("cache").rglob("*") if path.is_file())


def test_a_zeroed_decoded_array_is_decoded_again():
    write_images()
    load(*FOLDER)
    [path] = Path("cache").rglob("values-0.npy")
    np.load(path, mmap_mode="r+")[:] = 0
    assert load_shades(*FOLDER) == list(range(1, 11))


def test_an_unrelated_file_decodes_nothing_and_adds_no_copy(monkeypatch):
    write_images()
    tone("d/1/1.wav", seconds=5)
    before, byte_count = load(*FOLDER), count_cache_bytes()
    monkeypatch.delattr(decode, "_image")
    for content in ("first", "second"):
        write("d/notes.txt", content)
        after = load(*FOLDER)
        assert after.fingerprint == before.fingerprint and set(after.notes) > set(before.notes)
        assert shades(after.train) == shades(before.train) and count_cache_bytes() < byte_count + 1000


@pytest.mark.parametrize("overrides", [FOLDER, TABLE])
def test_an_edited_image_replaces_the_entry_and_a_running_job_keeps_its_data(overrides):
    write_images()
    write("t.csv", "image,label\n" + "".join(f"d/{shade % 2}/{shade}.png,{shade % 2}\n" for shade in range(1, 11)))
    running, byte_count = load(*overrides), count_cache_bytes()
    for shade in (50, 60):
        picture("d/0/10.png", shade)
        assert load_shades(*overrides) == load_shades(*overrides) == [*range(1, 10), shade]
        assert count_cache_bytes() < byte_count + 1000
    assert sorted(shades(running.train) + shades(running.test)) == list(range(1, 11))


def test_one_long_text_does_not_inflate_the_cache():
    long_text = "long " * 12_000 + "end"
    write("t.csv", f"text,label\n{long_text},a\n" + "".join(f"text {k},{k % 2}\n" for k in range(1000)))
    assert long_text in texts(load(*TABLE).train)
    assert count_cache_bytes() < 3 * Path("t.csv").stat().st_size
