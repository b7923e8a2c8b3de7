"""Every layout is written here from generated pixels, and must give those pixels back."""

import gzip
import json
import os
import pickle
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from PIL import Image

from mmcl_bench.config.compose import compose
from mmcl_bench.data.load import load_datasets
from mmcl_bench.errors import UserError

NAMES = [f"class{k}" for k in range(10)]
LABELS = np.arange(20) % 10
COLOUR = {
    split: np.random.default_rng(k).integers(256, size=(20, 32, 32, 3), dtype=np.uint8)
    for k, split in enumerate(["train", "test"])
}
GREY = {split: np.ascontiguousarray(pixels[:, :28, :28, 0]) for split, pixels in COLOUR.items()}


def load(*overrides):
    return load_datasets(compose(overrides))[0]


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)


def png(pixels):
    Image.fromarray(pixels).save(content := BytesIO(), "png")
    return content.getvalue()


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype(np.uint8).tobytes()


def write_mnist(folder, suffix=".gz"):
    pack = gzip.compress if suffix else bytes
    for split, prefix in (("train", "train"), ("test", "t10k")):
        write(f"{folder}/{prefix}-images-idx3-ubyte{suffix}", pack(idx(GREY[split])))
        write(f"{folder}/{prefix}-labels-idx1-ubyte{suffix}", pack(idx(LABELS)))


def write_parquet(folder, pixels, image="image", label="label", test_name="test"):
    features = json.dumps({"info": {"features": {label: {"names": NAMES, "_type": "ClassLabel"}}}})
    Path(folder).mkdir(parents=True)
    for split, name in (("train", "train"), ("test", test_name)):
        table = pa.table(
            {image: [{"bytes": png(x), "path": None} for x in pixels[split]], label: LABELS},
            metadata={"huggingface": features},
        )
        for shard in range(2):
            pq.write_table(
                table.slice(10 * shard, 10), f"{folder}/{name}-0000{shard}-of-00002.parquet", row_group_size=3
            )


def write_cifar(folder, classes, binary):
    files = (
        {"train": [f"data_batch_{k}" for k in range(1, 6)], "test": ["test_batch"]}
        if classes == 10
        else {"train": ["train"], "test": ["test"]}
    )
    prefix = "" if classes == 10 else "fine_"
    for split, names in files.items():
        for name, rows in zip(names, np.split(np.arange(20), len(names)), strict=True):
            pixels, labels = COLOUR[split][rows].transpose(0, 3, 1, 2).reshape(len(rows), -1), LABELS[rows]
            if binary:
                write(
                    f"{folder}/{name}.bin",
                    np.column_stack([*[9 - labels] * (classes == 100), labels, pixels]).astype(np.uint8).tobytes(),
                )
            else:
                write(
                    f"{folder}/{name}", pickle.dumps({"data": pixels, f"{prefix}labels": labels.tolist()}, protocol=2)
                )
    if binary:
        write(
            f"{folder}/{'batches.meta.txt' if classes == 10 else 'fine_label_names.txt'}", "\r\n".join([*NAMES, "", ""])
        )
    else:
        write(
            f"{folder}/{'batches.meta' if classes == 10 else 'meta'}",
            pickle.dumps({f"{prefix}label_names": NAMES}, protocol=2),
        )


def assert_holds(dataset, pixels):
    for table, split in ((dataset.train, "train"), (dataset.test, "test")):
        column = table.columns["image"]
        found = sorted(
            zip(
                table.labels.tolist(),
                column.values[column.index].transpose(0, 2, 3, 1).reshape(20, -1).tolist(),
                strict=True,
            )
        )
        assert found == sorted(zip(LABELS.tolist(), pixels[split].reshape(20, -1).tolist(), strict=True))


def test_mnist_is_the_same_data_in_every_layout():
    write_mnist("data/mnist")
    write_mnist("torchvision/MNIST/raw", suffix="")
    write_parquet("hub/mnist", GREY)
    datasets = [
        load("dataset=mnist", where) for where in ("data_root=data", "data_root=torchvision", "dataset.path=hub")
    ]
    assert_holds(datasets[0], GREY)
    assert len({dataset.fingerprint for dataset in datasets}) == 1


@pytest.mark.parametrize("classes", [10, 100])
def test_cifar_is_the_same_data_in_every_layout(classes):
    write_cifar("python/unpacked", classes, binary=False)
    write_cifar("binary", classes, binary=True)
    write_parquet("hub/plain_text", COLOUR, "img", "label" if classes == 10 else "fine_label")
    datasets = [load(f"dataset=cifar{classes}", f"dataset.path={folder}") for folder in ("python", "binary", "hub")]
    assert_holds(datasets[0], COLOUR)
    assert datasets[0].train.class_names == NAMES and len({dataset.fingerprint for dataset in datasets}) == 1


def test_a_cifar_pickle_cannot_run_code():
    write_cifar("cifar", 10, binary=False)
    write("cifar/data_batch_2", b"cos\nmkdir\n(S'unpickled'\ntR.")
    with pytest.raises(UserError, match=r"asks for os\.mkdir"):
        load("dataset=cifar10", "dataset.path=cifar")
    assert not Path("unpickled").exists()


def test_tiny_imagenet():
    write("tiny/wnids.txt", "\n".join(NAMES))
    for k, label in enumerate(LABELS):
        write(f"tiny/train/{NAMES[label]}/images/{k}.JPEG", png(COLOUR["train"][k]))
        write(f"tiny/val/images/val_{k}.JPEG", png(COLOUR["test"][k]))
    write("tiny/train/class0/images/._0.JPEG", "a resource fork")
    write(
        "tiny/val/val_annotations.txt",
        "\ufeff" + "".join(f"val_{k}.JPEG\t{NAMES[c]}\t0\t0\t9\t9\r\n" for k, c in enumerate(LABELS)),
    )
    write_parquet("hub/data", COLOUR, test_name="valid")
    for folder in ("tiny", "hub"):
        assert_holds(load("dataset=tiny_imagenet", f"dataset.path={folder}", "dataset.image_size=32"), COLOUR)


def test_mini_imagenet():
    for split, pixels in COLOUR.items():
        for k, label in enumerate(LABELS):
            write(f"folders/{split}/{NAMES[label]}/{k}.jpg", png(pixels[k]))
            write(f"lists/images/{split}{k}.jpg", png(pixels[k]))
        write(
            f"lists/{split}.csv",
            "filename,label\n" + "".join(f"{split}{k}.jpg,{NAMES[c]}\n" for k, c in enumerate(LABELS)),
        )
    for folder in ("folders", "lists"):
        assert_holds(load("dataset=mini_imagenet", f"dataset.path={folder}", "dataset.image_size=32"), COLOUR)

    for name, labels in {"train": range(6), "val": [6, 7], "test": [8, 9]}.items():  # the few-shot lists
        write(
            f"lists/{name}.csv",
            "filename,label\n" + "".join(f"train{k}.jpg,{NAMES[c]}\n" for k, c in enumerate(LABELS) if c in labels),
        )
    pooled = load("dataset=mini_imagenet", "dataset.path=lists")
    assert sorted(pooled.train.labels) == sorted(pooled.test.labels) == list(range(10))


def write_recordings(folder):
    Path(folder).mkdir(parents=True)
    for digit in range(10):
        for take in (4, 5, 6):
            soundfile.write(f"{folder}/{digit}_ann_{take}.wav", np.full((8000, 2), (digit + take / 10) / 16), 16000)


def test_av_digits_pairs_by_label_and_tests_on_takes_0_to_4():
    write_mnist("data/mnist")
    write_recordings("data/fsdd/recordings")
    dataset = load("dataset=av_digits", "dataset.images_per_recording=1")
    for table, split, takes in ((dataset.train, "train", {5, 6}), (dataset.test, "test", {4})):
        audio, image = (column.values[column.index] for column in (table.columns["audio"], table.columns["image"]))
        codes = np.round(audio[:, 2000].astype(float) * 160).astype(int)
        assert (codes // 10 == table.labels).all() and set(codes % 10) == takes and not audio[:, 4000:].any()
        assert [LABELS[(GREY[split] == x).all((1, 2))].item() for x in image] == table.labels.tolist()


def test_validation_never_opens_test_files_nor_splits_a_recording():
    write_mnist("data/mnist")
    write_recordings("data/fsdd")
    for path in [*Path("data/mnist").glob("t10k*"), *Path("data/fsdd").glob("*_4.wav")]:
        path.write_text("damaged")
    write("data/mnist/train-images-idx3-ubyte.gz", gzip.compress(idx(np.concatenate([GREY["train"], GREY["test"]]))))
    write("data/mnist/train-labels-idx1-ubyte.gz", gzip.compress(idx(np.tile(LABELS, 2))))
    dataset = load("dataset=av_digits", "dataset.images_per_recording=2", "eval.split=validation")
    recordings = [set(table.columns["audio"].index) for table in (dataset.train, dataset.test)]
    assert len(recordings[0]) == len(recordings[1]) == 10 and not recordings[0] & recordings[1]
    with pytest.raises(UserError, match=r"t10k-images-idx3-ubyte\.gz is damaged"):
        load("dataset=av_digits", "dataset.images_per_recording=2")


def test_a_changed_file_is_never_served_stale_even_with_its_old_size_and_date():
    write_mnist("data/mnist", suffix="")
    before, path = load("dataset=mnist"), Path("data/mnist/train-labels-idx1-ubyte")
    stat = path.stat()
    path.write_bytes(idx(LABELS[::-1]))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    after = load("dataset=mnist")
    assert after.train.labels.tolist() == LABELS[::-1].tolist() and after.fingerprint != before.fingerprint


def test_jobs_that_fill_one_cache_at_once_all_succeed():
    write_parquet("data/cifar10", COLOUR)
    with ThreadPoolExecutor(4) as pool:
        for [dataset] in pool.map(load_datasets, [compose(["dataset=cifar10", "cache_dir=cold"])] * 4):
            assert_holds(dataset, COLOUR)


def test_a_missing_shard_is_refused():
    write_parquet("data/cifar10", COLOUR)
    Path("data/cifar10/train-00001-of-00002.parquet").unlink()
    with pytest.raises(UserError, match="1 of 2 shards"):
        load("dataset=cifar10")


class FakeHub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        if self.path.startswith("/api/"):
            siblings = [{"rfilename": str(path.relative_to("hub"))} for path in Path("hub").rglob("*.parquet")]
            body = json.dumps({"id": "ylecun/mnist", "sha": "a" * 40, "siblings": siblings}).encode()
        else:
            body = Path("hub", self.path.split("a" * 40)[-1].lstrip("/")).read_bytes()
        self.send_response(200)
        for header in {"Content-Length": len(body), "ETag": f'"{abs(hash(body))}"', "X-Repo-Commit": "a" * 40}.items():
            self.send_header(*map(str, header))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


def test_downloads_once_and_says_what_to_do_without_a_network(monkeypatch):
    write_parquet("hub/mnist", GREY)
    write_recordings("fsdd/recordings")
    with zipfile.ZipFile("hub/fsdd.zip", "w") as archive:
        for path in Path("fsdd").rglob("*.wav"):
            archive.write(path)
    with HTTPServer(("127.0.0.1", 0), FakeHub) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", address + "/{revision}/{filename}")
        overrides = [
            "dataset=av_digits",
            f"dataset.sources.recordings.url={address}/fsdd.zip",
            "dataset.images_per_recording=1",
        ]
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert_holds(load("dataset=mnist", "cache_dir=warm"), GREY)
        downloaded = load(*overrides, "cache_dir=warm")
        server.shutdown()
    assert load(*overrides, "cache_dir=warm").fingerprint == downloaded.fingerprint
    with pytest.raises(
        UserError, match=r"mnist is not in .*data/mnist, and downloading ylecun/mnist failed .* set data_root"
    ):
        load("dataset=mnist", "cache_dir=cold")
