import shutil
import struct
import zipfile
from pathlib import Path

import numpy as np
from sweep_tools import call, records

from mmcl_bench.models import fused


def test_a_run_needs_no_download_after_a_fetch(small):
    Path("server").mkdir()
    labels = np.arange(60, dtype=np.uint8) % 10
    images = np.random.default_rng(0).integers(0, 255, (60, 28, 28), dtype=np.uint8)
    with zipfile.ZipFile("server/mnist.zip", "w") as archive:
        for prefix in ("train", "t10k"):
            for name, array in {"images-idx3": images, "labels-idx1": labels}.items():
                header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
                archive.writestr(f"{prefix}-{name}-ubyte", header + array.tobytes())
    url = Path("server/mnist.zip").absolute().as_uri()
    data = ["dataset=mnist", "cache_dir=cache", "dataset.sources.path.hub=null", f"++dataset.sources.path.url='{url}'"]

    result = call("fetch", *small, *data, "dataset.image_size=8,16")
    assert (result.code, result.text.count(": ready")) == (0, 2)
    assert not Path("outputs").exists()
    cached = sorted(Path("cache").rglob("*"))
    shutil.rmtree("server")

    assert call("run", "-m", *small, *data, "dataset.image_size=8,16").code == 0
    assert len(records()) == 2
    assert sorted(Path("cache").rglob("*")) == cached


def test_each_backbone_is_built_once(small, monkeypatch):
    built = []
    monkeypatch.setattr(fused.FusedModel, "__init__", lambda self, *arguments, **options: built.append(options))
    assert call("fetch", *small, "backbone=mlp,cnn", "seed=0,1").code == 0
    assert len(built) == 2


def test_missing_data_fails_and_an_impossible_pair_does_not(small):
    pairs = call("fetch", *small, "method=er,ewc", "+method@addon=ewc")
    assert pairs.code == 0
    assert "method=ewc: left out" in pairs.text
    missing = call("fetch", *small, "dataset.path=nowhere,null")
    assert missing.code == 1
    assert "dataset.path=nowhere: failed" in missing.text
    assert "dataset.path=null: ready" in missing.text
