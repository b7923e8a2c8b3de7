"""DGR, DGM and CF-IL, which replay without keeping a sample."""

from copy import deepcopy

import pytest
import torch
import torch.nn.functional as F
from torch.distributions import Bernoulli, Normal, kl_divergence
from torch.testing import assert_close

from mmcl_bench.api import Step
from mmcl_bench.audit.recognise import count_samples
from mmcl_bench.data.batch import concatenate
from mmcl_bench.evaluation.kept import kept_tensors
from mmcl_bench.methods.shared.generators import gradient_penalty
from mmcl_bench.methods.shared.space import _BernoulliMismatch

IMAGES = "dataset.modalities=[image]"


@pytest.mark.parametrize("method", ["dgr", "dgr method.generator=gan", "dgm", "cf_il"])
def test_no_real_sample_is_kept(watch, method):
    run = watch(f"method={method}")
    for kept in run.methods:
        assert count_samples(list(kept_tensors([kept], kept.model)), concatenate(run.train)) == 0


def test_vectors_stand_for_multimodal_samples_exactly(watch):
    run = watch("method=dgr missing.train.audio=0.4")
    method, batch = run.methods[-1], run.train[-1]
    assert not batch.present["audio"].all()
    assert_close(method.model(method.space.batch(method.space.vectors(batch))), method.model(batch))


def test_dgr_weighs_real_and_replayed_samples_by_the_number_of_tasks(watch):
    run = watch("method=dgr", IMAGES)
    (_, previous, method), real = run.methods, run.train[2]
    old = torch.tensor([label for task in run.stream.outline.tasks[:2] for label in task.classes])
    torch.manual_seed(0)
    replayed = method.space.batch(previous.generator.decoder.sample(len(real), method.space))
    labels = old[previous.model(replayed)[:, old].argmax(1)]
    losses = F.cross_entropy(method.model(real), real.label), F.cross_entropy(method.model(replayed), labels)
    torch.manual_seed(0)
    assert_close(method.base_loss(Step(0, 1, True, real, real, None)), losses[0] / 3 + 2 * losses[1] / 3)


def test_the_vaes_loss_is_the_negative_elbo(watch):
    run = watch("method=dgr scenario.limit=1", IMAGES)
    vae, x = run.methods[0].generator, run.train[0].inputs["image"].flatten(1) / 255
    mean, log_variance = vae.encoder(x).chunk(2, dim=1)
    posterior = Normal(mean, (log_variance / 2).exp())
    torch.manual_seed(0)
    likelihood = Bernoulli(logits=vae.decoder.layers(posterior.rsample()), validate_args=False).log_prob(x)
    expected = (kl_divergence(posterior, Normal(0, 1)).sum(1) - likelihood.sum(1)).mean() / 64
    [update] = vae.updates(lambda step: (x, torch.full((len(x),), 1 / len(x))))
    torch.manual_seed(0)
    assert_close(update.loss(None), expected)


def test_the_gradient_penalty_of_a_linear_critic():
    slope = torch.tensor([3.0, 4.0])
    assert_close(gradient_penalty(lambda x: x @ slope, *torch.randn(2, 5, 2)), torch.full((5,), 16.0))


@pytest.mark.parametrize("optimizer_state", ["train.reset_optimizer=true", "train.reset_optimizer=false"])
def test_dgm_makes_the_same_old_samples_after_later_tasks_and_restores_its_free_units(watch, optimizer_state):
    run = watch("method=dgm method.hidden=[16,24]", optimizer_state)
    for task, learned in enumerate(run.methods[:-1]):
        labels, made = torch.tensor(run.stream.outline.tasks[task].classes), []
        for method in (learned, run.methods[-1]):
            torch.manual_seed(0)
            made.append(method.generate(labels, task))
        assert torch.equal(*made) and made[0].std(0).max() > 0
        grown = deepcopy(learned.generator)
        grown.add_task()
        assert [int((~grown.tasks[-1].is_claimed(depth)).sum()) for depth in (0, 1)] == [16, 24]
        assert 0 < len(grown.tasks[task].layers[0].weight) < 16  # its gates closed some units


def test_cf_il_lowers_its_synthesis_loss_and_leaves_the_model_unchanged(watch):
    run = watch("method=cf_il backbone=cnn method.recalled_samples=28 method.synthesis_steps=2")
    method = run.methods[-1]
    before, losses = deepcopy(method.model.state_dict()), []
    targets, heads = method.draw_targets()
    old = heads[0]
    assert old.nonzero()[:, 0].tolist() == sorted(c for task in run.stream.outline.tasks[:2] for c in task.classes)
    assert_close(targets[:, old].sum(1), torch.ones(28))
    for method.synthesis_steps in (0, 10, 40):
        torch.manual_seed(0)
        losses.append(F.cross_entropy(method.recall(targets, heads)[1][:, old] / 20, targets[:, old]))
    assert losses[0] > losses[1] > losses[2]
    assert_close(method.model.state_dict(), before, rtol=0, atol=0)
    assert all(parameter.grad is None for parameter in method.model.parameters())


def test_cf_il_keeps_nothing_unless_told_to(watch):
    assert watch("method=cf_il").record.cost.kept_bytes == 0
    _, second, third = watch("method=cf_il method.keep_recalled=true method.recalled_samples=20").methods
    assert len(third.recalled) == 40 and torch.equal(third.recalled[:20], second.recalled)


def test_dgm_learns_a_multimodal_task(watch):
    run = watch("method=dgm method.generator_steps=100 scenario.tasks=5 scenario.limit=1")
    assert run.record.matrix[0][0] > 0.9
    [method], labels = run.methods, run.train[0].label
    assert all(flags.all() for flags in method.space.batch(method.generate(labels, 0)).present.values())


def test_the_bernoulli_mismatch_equals_pytorchs_with_its_gradient():
    torch.manual_seed(0)
    logits = torch.cat([20 * torch.randn(200), torch.tensor([0, 200, -200])]).requires_grad_()
    targets, weights = torch.rand(2, len(logits))
    ours = _BernoulliMismatch.apply(logits, targets)
    theirs = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(loss, logits, weights) for loss in (ours, theirs)))
