"""usage: python benchmarks/export_arrays.py DATASET FILE.npz

Writes a data set's decoded images and labels, for the programs that we are timed against.
"""

import sys

import numpy as np

from mmcl_bench.config.compose import compose
from mmcl_bench.training.plan import make_plan

if __name__ == "__main__":
    [dataset] = make_plan(compose([f"dataset={sys.argv[1]}"])).datasets
    arrays: dict[str, np.ndarray] = {}
    for split, table in {"train": dataset.train, "test": dataset.test}.items():
        images = table.columns["image"]
        arrays |= {f"{split}_images": images.values[images.index], f"{split}_labels": table.labels}
    np.savez(sys.argv[2], allow_pickle=False, **arrays)
