from collections import Counter
from types import SimpleNamespace

import pytest
import torch
from scipy.stats import chisquare
from torch import nn

from mmcl_bench import api
from mmcl_bench.api import Batch, Memory, refill
from mmcl_bench.data.samples import HeldSamples
from mmcl_bench.methods.replay.agem import project
from mmcl_bench.methods.shared.selection import herd


def numbered(numbers, labels=None, task=0):
    labels = torch.zeros_like(numbers) if labels is None else labels
    return Batch({"x": numbers[:, None].float()}, fields={"label": labels, "task": torch.full_like(numbers, task)})


def context(task, **parts):
    return SimpleNamespace(
        model=None,
        objective=SimpleNamespace(task=task, **parts),
        batch_size=4,
        outline=SimpleNamespace(task_id_given=False),
    )


@pytest.mark.parametrize("batch_size", [1, 7, 30])
def test_the_reservoir_is_uniform(batch_size):
    torch.manual_seed(0)
    held = Counter()
    for _ in range(400):
        memory = Memory(5)
        for numbers in torch.arange(30).split(batch_size):
            memory.offer(numbered(numbers))
        numbers = set(memory.contents.inputs["x"].flatten().tolist())
        assert len(numbers) == 5
        held.update(numbers)
    assert chisquare([held[number] for number in range(30)]).pvalue > 1e-3


@pytest.mark.parametrize("mixing", ["batch", "union"])
def test_each_sample_is_offered_once_however_many_epochs(run, mixing):
    record = run("method=er", "method.selection=reservoir", f"method.mixing={mixing}", "train.epochs=3")
    memory = api.load_model(record.run_dir).methods[0].memory
    assert memory.offered == len(memory.contents.inputs["image"].unique(dim=0)) == 240


def test_reserving_gives_every_class_its_final_share_at_once(run):
    overrides = ["method=er", "method.memory_size=50", "method.reserve_for_later_tasks=true", "scenario.tasks=5"]
    with pytest.raises(api.UserError, match="NaN"):  # stops the run after its first task
        run(*overrides, "+method@addon=ewc", "addon.strength=1e30", "optimizer=sgd", "run_dir=run")
    assert api.load_model("run").methods[0].memory.contents.label.unique(return_counts=True)[1].tolist() == [5, 5]


@pytest.mark.parametrize(("capacity", "expected"), [(0, []), (2, [1, 1]), (12, [2, 5, 5]), (999, [2, 20, 20])])
def test_slots_are_shared_equally_and_spare_ones_pass_on(capacity, expected):
    memory = Memory(capacity)
    refill(memory, HeldSamples(numbered(torch.arange(22), (torch.arange(22) >= 2).long())), "balanced", context(0))
    refill(memory, HeldSamples(numbered(torch.arange(22, 42), torch.full((20,), 2), 1)), "balanced", context(1))
    assert (sorted(Counter(memory.contents.label.tolist()).values()) if len(memory) else []) == expected


def test_one_class_is_shared_among_its_domains():
    memory = Memory(12)
    for task in range(3):
        refill(memory, HeldSamples(numbered(torch.arange(20), torch.arange(20) % 2, task)), "balanced", context(task))
    assert (
        list(Counter(zip(memory.contents.label.tolist(), memory.contents.task.tolist(), strict=True)).values())
        == [2] * 6
    )


def test_uncertainty_keeps_the_smallest_margins_and_drops_the_largest_first():
    parts = {"output": lambda model, batch: batch.inputs["x"][:, 0], "margin": lambda output, batch: output}
    memory = Memory(4)
    for task in range(2):
        samples = HeldSamples(numbered(torch.randperm(10) + 10 * task, torch.full((10,), task), task))
        refill(memory, samples, "uncertainty", context(task, **parts))
    assert memory.contents.inputs["x"].flatten().tolist() == [0, 1, 10, 11]


@pytest.mark.parametrize("seed", range(5))
def test_herding_equals_a_naive_loop(seed):
    features, chosen = torch.randn(25, 6, generator=torch.Generator().manual_seed(seed)).double(), []
    for _ in range(12):
        distances = {
            k: (features.mean(0) - features[[*chosen, k]].mean(0)).norm() for k in range(25) if k not in chosen
        }
        chosen.append(min(distances, key=distances.get))
    assert herd(features, 12).tolist() == chosen


@pytest.mark.parametrize("seed", range(10))
def test_agem_projects_exactly_when_gradients_oppose(seed):
    g, r = torch.randn(2, 9, generator=torch.Generator().manual_seed(seed))
    parameters = [nn.Parameter(torch.zeros(size)) for size in (4, 5)]
    for parameter, part in zip(parameters, g.clone().split([4, 5]), strict=True):
        parameter.grad = part
    project(dict(zip(parameters, r.split([4, 5]), strict=True)))
    after = torch.cat([parameter.grad for parameter in parameters])
    torch.testing.assert_close(after, g if g @ r >= 0 else g - (g @ r) / (r @ r) * r)
    assert after @ r > -1e-5
