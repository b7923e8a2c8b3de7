"""PackNet, HAT, PNN and the expandable representation."""

import pytest
import torch
from torch.testing import assert_close

from mmcl_bench.data.samples import HeldSamples
from mmcl_bench.methods.architecture.expansion import _balanced
from mmcl_bench.methods.architecture.packnet import FREE, largest
from mmcl_bench.methods.shared.gates import annealed, gate, share_of_free_units

# Decay, momentum and running statistics all move what has no gradient.
DRIFTING = "optimizer=adamw optimizer.weight_decay=0.1 train.reset_optimizer=false"


@pytest.mark.parametrize(
    "setting",
    [
        "scenario=til backbone=mlp backbone.fusion=gated",
        "scenario=til backbone=cnn backbone.fusion=attention",
        "scenario=til backbone=resnet32 backbone.image.blocks=1",
        "scenario=mdtil scenario.tasks=null dataset.max_per_class=4",
    ],
)
@pytest.mark.parametrize("name", ["packnet", "hat", "pnn"])
def test_old_outputs_stay_identical(watch, name, setting):
    run = watch(f"method={name} train.epochs=1", setting, DRIFTING)
    for task, (learned, batch) in enumerate(zip(run.methods[:-1], run.test, strict=False)):
        with torch.no_grad():
            then, now = (method.predict(batch.unlabelled(True)) for method in (learned, run.methods[-1]))
        assert torch.equal(*(learned.objective.of_own_task(outputs, task) for outputs in (then, now)))
    assert run.record.metrics["bwt"] == 0 and run.record.metrics["forgetting"] is not None


def test_packnet_gives_each_task_a_quarter_of_what_is_free_in_each_layer(watch):
    method = watch("method=packnet method.prune=0.75 scenario=til dataset.modalities=[image]").methods[-1]
    for name in ("encoders.image.layers.0.weight", "encoders.image.layers.2.weight"):
        owner, weights = method.owner[name], method.model.get_parameter(name)
        shares = [float((owner == task).float().mean()) for task in (0, 1, 2, FREE)]
        assert shares == pytest.approx([1 / 4, 3 / 16, 9 / 64, 27 / 64], abs=1e-4)
        assert not weights[owner == FREE].any() and weights[owner != FREE].all()


def test_packnet_keeps_the_largest_of_the_tasks_own_weights():
    weights, own = torch.tensor([9.0, -4, 1, 3, -2]), torch.tensor([False, True, True, True, True])
    assert largest(weights, own, 0.5).tolist() == [False, True, False, True, False]


@pytest.mark.parametrize("progress", [0, 0.01, 0.5])
def test_hat_compensates_the_gradient_as_in_the_paper(progress):
    s = float(annealed(lambda: progress, 400, torch.device("cpu")))
    e = torch.tensor([-0.02, 0.0, 0.01], dtype=torch.float64, requires_grad=True)
    [plain], [ours] = (torch.autograd.grad(a.sum(), e) for a in ((s * e).sigmoid(), gate(e, s, 400)))
    assert_close(gate(e, s, 400), (s * e).sigmoid())
    assert_close(ours, plain * 400 * ((s * e).cosh() + 1) / (s * (e.cosh() + 1)))


def test_hats_sparsity_term_counts_only_free_units():
    layers = [([1.0, 0.5, 0.0], [True, False, False]), ([1.0, 1.0], [False, False])]
    assert share_of_free_units(tuple(map(torch.tensor, layer)) for layer in layers) == 2.5 / 4


def test_hat_trains_every_weight_but_those_between_claimed_units(watch):
    run = watch("method=hat scenario=til dataset.modalities=[image]", DRIFTING)
    first, second = (f"encoders.image.layers.{k}" for k in (0, 2))
    gates = run.methods[0].gates[0]
    before, after = (method.model.get_submodule(second).weight for method in run.methods[:2])
    claimed = gates[second][:, None] & gates[first]
    assert (before == after)[claimed].all()
    assert (before == after)[~claimed].float().mean() < 1e-3  # a weight can come back to its old value by chance


def test_a_pnn_column_reads_the_earlier_ones(watch):
    run = watch("method=pnn scenario=til")
    method, batch = run.methods[1], run.test[1].unlabelled(True)
    before = method.predict(batch)
    method.earlier[0].encoders["image"].layers[0].weight.data.zero_()
    assert not torch.allclose(method.predict(batch), before, atol=1e-3)


def test_expansion_leaves_old_encoders_identical(watch):
    run = watch("method=expansion backbone=cnn", DRIFTING)
    for learned, kept in zip(run.methods[:-1], run.methods[-1].earlier, strict=True):
        assert_close(kept.state_dict(), learned.model.state_dict(), rtol=0, atol=0)
    assert run.methods[-1].features(run.test[0]).shape[1] == 3 * run.start.classifier.in_features
    balanced = _balanced(HeldSamples(run.train[0]) + HeldSamples(run.train[1].take(torch.arange(0, 72, 12))))
    assert len(balanced.labels.unique(return_counts=True)[1].unique()) == 1
