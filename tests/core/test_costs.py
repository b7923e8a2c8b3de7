"""The cost record is comparable between methods and between the jobs of a sweep."""

import gc
import weakref

import pytest
import torch

from mmcl_bench.evaluation import cost
from mmcl_bench.training.learner import Learner

IMAGES = ["dataset.modalities=[image]", "backbone.image.hidden=[8]"]


@pytest.mark.parametrize("method", ["er method.selection=reservoir", "derpp"])
def test_flops_follow_a_filling_memory(run, monkeypatch, method):
    overrides = [*f"method={method}".split(), *IMAGES, "train.batch_size=4", "method.replay_batch_size=40"]
    sampled = run(*overrides, "run_dir=sampled")
    count_step = cost.CostMeter.step
    monkeypatch.setattr(cost.CostMeter, "step", lambda meter, *_: count_step(meter, meter.cost.steps))
    assert sampled.cost.flops == run(*overrides, "run_dir=every_step").cost.flops


def test_joint_counts_the_data_that_it_rereads(run):
    image_bytes, label_bytes = 8 * 8, 8
    assert run("method=joint", *IMAGES).cost.kept_bytes == 240 * (image_bytes + label_bytes)


def test_a_nested_stage_is_not_counted_in_the_outer_one(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(cost.time, "perf_counter", lambda: clock[0])
    meter = cost.CostMeter(torch.device("cpu"))
    with meter.timing("outer"):
        clock[0] += 1
        with meter.timing("inner"):
            clock[0] += 10
        clock[0] += 2
    assert meter.cost.seconds == {"outer": 3, "inner": 10}


def test_an_earlier_run_is_released_before_the_peak_is_reset(run, monkeypatch):
    learners, alive_counts = [], []
    grow = Learner.grow

    def record_learner(learner, task):
        alive_counts.append(sum(reference() not in (None, learner) for reference in learners))
        learners.append(weakref.ref(learner))
        grow(learner, task)

    monkeypatch.setattr(Learner, "grow", record_learner)
    gc.disable()
    gc.freeze()  # as the commands do
    try:
        for seed in range(2):
            run(*IMAGES, "scenario.limit=1", f"seed={seed}")
    finally:
        gc.unfreeze()
        gc.enable()
    assert alive_counts == [0, 0]
