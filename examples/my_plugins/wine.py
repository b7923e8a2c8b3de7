"""The UCI wine data that scikit-learn ships: 13 measurements of wines from three cultivars."""

import numpy as np
from sklearn.datasets import load_wine

from mmcl_bench.api import Records


def read(split: str) -> Records:
    wine = load_wine()
    return Records({"chemistry": np.log(wine.data)}, wine.target, list(wine.target_names), has_test=False)
