"""Precision, resident data and BatchNorm on several processes."""

import numpy as np
import pytest
import torch
from pytorch_lightning.plugins import MixedPrecision
from torch import nn

from mmcl_bench import api
from mmcl_bench.data import device_budget
from mmcl_bench.data.table import Column, Table
from mmcl_bench.methods.shared import ridge
from mmcl_bench.models.images import MLP
from mmcl_bench.scenarios.feed import Feed, Prepare
from mmcl_bench.scenarios.stream import Outline, Part, Stream, Task
from mmcl_bench.training.precision import autocast_encoders, choose_precision
from mmcl_bench.training.sync_batchnorm import InPlaceSyncBatchNorm

META = torch.device("meta")


@pytest.mark.parametrize(
    ("device", "capability", "width", "expected"),
    [
        ("cuda", (9, 0), 3000, "bf16-mixed"),
        ("cuda", (9, 0), 400, "32-true"),
        ("cuda", (7, 5), 3000, "32-true"),
        ("cpu", (9, 0), 3000, "32-true"),
    ],
)
def test_automatic_precision_needs_a_large_model_and_a_recent_gpu(monkeypatch, device, capability, width, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert choose_precision(nn.Linear(width, width, device=META), torch.device(device)) == expected


def test_evaluation_autocasts_encoders_but_not_heads():
    encoder, head = MLP(api.InputSpec([4], 1), [8]), nn.Linear(8, 2)
    inputs = 255 * torch.rand(5, 4, generator=torch.Generator().manual_seed(0))
    with torch.autocast("cpu", torch.bfloat16):
        features = encoder(inputs)
    with autocast_encoders(encoder, MixedPrecision("bf16-mixed", "cpu")):
        logits = head(encoder(inputs))
    assert torch.equal(logits, head(features.float()))
    assert not torch.equal(logits, head(encoder(inputs)))


def test_resident_data_shares_one_budget_and_is_released(monkeypatch):
    column_bytes = 1000
    monkeypatch.setattr(device_budget, "_get_available_bytes", lambda _: 10 * column_bytes)
    rows, labels = np.arange(10), np.zeros(10, np.int64)
    columns = [Column.of(np.full((10, 100), task, np.uint8)) for task in range(6)]
    parts = [Part(Table({"x": column}, labels, ["a"], np.full(10, "")), rows) for column in columns]
    outline = Outline([Task("", [0], ["x"])] * 6, ["a"], False, {"x": [100]})
    feed = Feed(Stream(outline, parts, parts), parts, Prepare(lambda _, column: column.values), META)

    def count_resident_columns():
        return sum(device == META for _, device in device_budget._resident_copies)

    monkeypatch.setattr(device_budget, "_resident_copies", type(device_budget._resident_copies)())
    for task in range(6):
        assert feed.lend([task]).take(torch.arange(2)).device == META
        assert count_resident_columns() == 1 and not feed.in_host_memory
    assert feed.lend(range(6)).take(torch.arange(60)).device == META
    assert count_resident_columns() == 3  # a quarter of 10 available and 3 resident


def test_synchronized_batchnorm_skips_frozen_layers_and_keeps_activations():
    from timm.layers import BatchNormAct2d

    model = nn.Sequential(api.freeze(nn.BatchNorm2d(2)), nn.BatchNorm2d(2), BatchNormAct2d(2)).train()
    layers, plugin = list(model), InPlaceSyncBatchNorm()
    plugin.apply(model)
    assert [isinstance(layer, nn.SyncBatchNorm) for layer in model] == [False, True, True]
    assert model(torch.randn(8, 2, 3, 3)).min() == 0
    plugin.revert(model)
    assert list(model) == layers and [type(layer) for layer in model][1:] == [nn.BatchNorm2d, BatchNormAct2d]
    assert not model[0].training and model[0].num_batches_tracked == 0


def test_frozen_statistics_stay_frozen_on_two_processes(run):
    overrides = ["backbone=cnn", "backbone.frozen=true", "trainer.accelerator=cpu", "trainer.devices=2"]
    model = api.load_model(run(*overrides, "trainer.sync_batchnorm=true", "scenario.limit=2").run_dir).model
    counts = [int(layer.num_batches_tracked) for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
    assert counts and not any(counts)


def test_a_single_sample_batch_under_batchnorm_is_explained(run):
    with pytest.raises(api.UserError, match=r"train\.batch_size to 2 or more"):
        run("backbone=resnet18", "backbone.image.channels=[4,4,4,4]", "train.batch_size=1")


def test_ridge_state_stays_on_the_cpu_for_a_device_without_float64(monkeypatch):
    monkeypatch.setattr(ridge, "get_float64_device", lambda _: torch.device("cpu"))
    head = ridge.RandomRidge(4)
    head.learn(torch.eye(3), torch.arange(3), 3, 1.0)
    assert {buffer.device.type for buffer in nn.Sequential(head).to(META).buffers()} == {"cpu"}
