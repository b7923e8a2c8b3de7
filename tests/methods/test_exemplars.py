"""DER++, iCaRL and Rainbow Memory."""

from collections import Counter

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from mmcl_bench.api import Batch, Step, UserError
from mmcl_bench.data.perturb import cutmix, perturbations
from mmcl_bench.methods.replay.rainbow_memory import evenly_spaced


def step_on(method, batch):
    step = Step(0, 1, True, batch, batch, None)
    return step, method.base_loss(step)


def test_derpp_without_its_two_terms_is_finetune(run):
    off = run("method=derpp", "method.strength=0", "method.label_strength=0")
    assert off.weights_sha256 == run().weights_sha256


def test_derpp_adds_the_error_on_stored_logits_and_the_loss_on_stored_labels(watch):
    run = watch("method=derpp method.memory_size=12 method.strength=0.3 method.label_strength=0.7")
    method = run.methods[-1]
    stored = method.memory.contents.map(torch.clone)  # fewer than a batch, so that each draw is all of it
    logits = method.model(stored)
    expected = 0.3 * F.mse_loss(logits, stored.fields["logits"]) + 0.7 * F.cross_entropy(logits, stored.label)
    step, base = step_on(method, run.train[-1])
    assert_close(method.loss(step, base) - base, expected)


def test_derpp_stores_each_sample_with_its_own_logits(watch):
    method = watch("method=derpp method.memory_size=40 optimizer.lr=0").methods[-1]
    assert_close(method.memory.contents.fields["logits"], method.model(method.memory.contents))


@pytest.fixture
def icarl(watch):
    return watch("method=icarl method.memory_size=30")


@pytest.mark.parametrize("scenario", ["cil", "dil"])
def test_icarl_teaches_new_classes_their_labels_and_old_ones_the_previous_outputs(watch, scenario):
    icarl = watch("method=icarl method.memory_size=30", f"scenario={scenario}")
    (previous, method, _), batch = icarl.methods, icarl.train[1]
    old, new = (task.classes for task in icarl.stream.outline.tasks[:2])
    ours, theirs = (side.model(batch).sigmoid() for side in (method, previous))
    labels = F.one_hot(batch.label, 10).float()
    expected = sum(
        F.binary_cross_entropy(ours[:, classes], targets[:, classes].detach(), reduction="sum")
        for classes, targets in ((old, theirs), (new, labels))
    )
    assert_close(step_on(method, batch)[1], expected / len(batch))


def test_icarl_answers_with_the_nearest_mean_of_exemplars(icarl):
    method, test = icarl.methods[-1], icarl.test[0]
    exemplars = method.memory.contents
    features = F.normalize(method.model.features(exemplars))
    means = F.normalize(torch.stack([features[exemplars.label == label].mean(0) for label in range(10)]))
    assert torch.equal(
        method.predict(test).argmax(1), torch.cdist(F.normalize(method.model.features(test)), means).argmin(1)
    )


@pytest.mark.parametrize("method", ["icarl", "expansion"])
def test_a_memory_smaller_than_the_class_count_is_refused(run, method):
    with pytest.raises(UserError, match="memory_size=9 is less than the 10 classes"):
        run(f"method={method}", "method.memory_size=9")


@pytest.mark.parametrize("scenario", ["cil", "til"])
def test_icarl_stores_every_class_when_tasks_differ_in_size(watch, scenario):
    run = watch(f"method=icarl method.memory_size=10 scenario={scenario} scenario.first_task_classes=6")
    assert sorted(run.methods[-1].memory.contents.label.tolist()) == list(range(10))


def test_icarl_herds_exemplars_and_drops_the_last_chosen_first(icarl):
    first, last = (method.memory.contents for method in icarl.methods[::2])
    for label in icarl.stream.outline.tasks[0].classes:
        candidates = icarl.train[0].take((icarl.train[0].label == label).nonzero()[:, 0])
        features, chosen = F.normalize(icarl.methods[0].model.features(candidates)), []
        for _ in range(7):
            rest = [k for k in range(len(features)) if k not in chosen]
            chosen.append(min(rest, key=lambda k: (features.mean(0) - features[[*chosen, k]].mean(0)).norm()))
        assert torch.equal(first.inputs["image"][first.label == label][:7], candidates.inputs["image"][chosen])
        assert torch.equal(last.inputs["image"][last.label == label], candidates.inputs["image"][chosen[:3]])


def test_rainbow_memory_picks_evenly_spaced_ranks():
    ranks = torch.randperm(30, generator=torch.Generator().manual_seed(0))
    chosen = evenly_spaced(ranks.float(), (ranks >= 20).long(), torch.tensor([0, 0, 0, 0, 1, 1]))
    assert ranks[chosen].tolist() == [0, 5, 10, 15, 20, 25]


@pytest.mark.parametrize("options", ["scenario.blur=0.3", "method.uncertainty=variance"])
def test_rainbow_memory_is_balanced_and_has_no_duplicates(watch, options):
    memory = watch("method=rainbow_memory method.memory_size=40", options).methods[-1].memory.contents
    assert list(Counter(memory.label.tolist()).values()) == [4] * 10
    assert len(memory.inputs["image"].unique(dim=0)) == 40


def test_rainbow_uncertainty_is_one_minus_the_winning_share_of_twelve_votes(watch):
    run = watch("method=rainbow_memory dataset.modalities=[image]")
    method, batch = run.methods[-1], run.train[-1]
    torch.manual_seed(0)
    votes = torch.stack([method.model(perturbed).argmax(1) for perturbed in perturbations(batch)], dim=1)
    expected = torch.tensor([1 - Counter(row).most_common(1)[0][1] / 12 for row in votes.tolist()])
    torch.manual_seed(0)
    assert votes.shape[1] == 12 and len(expected.unique()) > 2
    assert_close(method._uncertainty(batch), expected)


def test_cutmix_weighs_each_label_by_what_was_taken_from_it():
    torch.manual_seed(0)
    own, partners = (Batch({"image": torch.full((50, 3, 8, 8), x), "audio": torch.full((50, 4, 6), x)}) for x in (0, 1))
    mixed, share = cutmix(own, partners)
    image, audio = (mixed.inputs[name].flatten(1).float().mean(1) for name in ("image", "audio"))
    assert len(image.unique()) > 2 and audio.unique().tolist() == [0, 1]
    assert_close(share, (image + audio) / 2)


def test_icarl_has_a_forgetting_score_although_it_cannot_score_unseen_classes(icarl):
    first, second, last = icarl.record.matrix
    assert first[1] is None
    expected = (max(first[0], second[0]) - last[0] + second[1] - last[1]) / 2
    assert icarl.record.metrics["forgetting"] == pytest.approx(expected)
