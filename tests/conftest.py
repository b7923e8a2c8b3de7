import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

# Hidden from the product, so that only marked tests see it, but kept for the workers of pytest-xdist.
REAL_DATA = os.environ.setdefault("MMCL_TEST_DATA_ROOT", os.environ.pop("MMCL_DATA_ROOT", ""))
os.environ.setdefault("OMP_NUM_THREADS", "1")
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # under nohup it is ignored, which runs would respect

if not os.environ.get("MMCL_TEST_WEIGHTS"):
    os.environ["HF_ENDPOINT"] = "http://127.0.0.1:9"  # nothing listens there

# A few seconds' worth of the default data.
SMALL = [
    "dataset.max_per_class=24",
    "dataset.max_test_per_class=6",
    "train.epochs=2",
    "train.batch_size=16",
    "scenario.tasks=3",
    "logger=none",
]


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_data") and not REAL_DATA:
        pytest.skip("set MMCL_DATA_ROOT")
    if item.get_closest_marker("weights") and not os.environ.get("MMCL_TEST_WEIGHTS"):
        pytest.skip("set MMCL_TEST_WEIGHTS=1")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["MMCL_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def data_root():
    return Path(REAL_DATA)


@pytest.fixture
def small():
    return list(SMALL)


@pytest.fixture
def run():
    """A small run in this process."""
    from mmcl_bench import api

    return lambda *overrides, **options: api.run([*SMALL, *overrides], **options)


@pytest.fixture
def command():
    """Runs an installed command as a user would."""

    def call(name, *arguments, **options):
        line = [Path(sys.executable).with_name(name), *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=900, **options)

    return call


@pytest.fixture
def unused_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
