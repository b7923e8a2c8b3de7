"""Flickr8k as the Hub stores it: an image and its captions in each row. Each pair becomes a row here."""

from pathlib import Path

import numpy as np

from mmcl_bench.data.readers.parquet import Shards
from mmcl_bench.data.records import Records, Shared

_CAPTIONS = 5


def read(split: str, path: Path) -> Records:
    shards = Shards.of(path, split)
    by_image = zip(*(shards.values(f"caption_{k}") for k in range(_CAPTIONS)), strict=True)
    images = shards.lazy("image")
    shared = Shared(images, np.arange(len(images)).repeat(_CAPTIONS))
    return Records({"image": shared, "text": [caption for captions in by_image for caption in captions]})
