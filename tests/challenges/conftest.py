from pathlib import Path

import pytest

from mmcl_bench import api

PLUGINS = Path(__file__).with_name("plugins")
PLANTED = ["dataset=planted", "scenario.tasks=3", "scenario.class_order=natural", "train.epochs=2", "logger=none"]


@pytest.fixture
def planted():
    """A run on the planted data, unless the overrides choose other."""
    return lambda *overrides: api.run([*PLANTED, *overrides], PLUGINS, quiet=True)
