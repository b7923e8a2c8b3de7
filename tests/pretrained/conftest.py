from functools import partial

import pytest
from tiny_models import get_backbone_overrides, save_tiny_models


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    root = tmp_path_factory.mktemp("weights")
    save_tiny_models(root)
    return root


@pytest.fixture
def backbone(tiny):
    return partial(get_backbone_overrides, tiny)
