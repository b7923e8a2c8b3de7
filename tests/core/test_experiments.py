"""The protocols that are too large to run here still have the shape that they are named for."""

import pytest

from mmcl_bench.config.compose import compose
from mmcl_bench.training.plan import make_plan


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("overrides", "classes"),
    [
        ("experiment=seq_cifar10", [2] * 5),
        ("experiment=split_cifar100", [10] * 10),
        ("experiment=split_cifar100 scenario.tasks=20", [5] * 20),
        ("experiment=split_cifar100_half", [50] + [5] * 10),
        ("experiment=permuted_mnist", [10] * 10),
    ],
)
def test_class_splits(data_root, overrides, classes):
    plan = make_plan(compose([*overrides.split(), f"data_root={data_root}", "dataset.max_per_class=1"]))
    assert [len(task.classes) for task in plan.stream.outline.tasks] == classes
