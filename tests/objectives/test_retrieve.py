from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from mmcl_bench import api
from mmcl_bench.config.compose import compose
from mmcl_bench.data.table import Column
from mmcl_bench.methods.adaptation.mod_x import disorder
from mmcl_bench.objectives.retrieve import Retrieve
from mmcl_bench.results.migrations.retrieval import migrate_checkpoint
from mmcl_bench.scenarios.truth import Truth, hash_texts
from mmcl_bench.training.plan import make_plan


def pairs(images, texts=None, tasks=None):
    fields = {"image": images, "text": texts or range(len(images)), "task": tasks or [0] * len(images)}
    return api.Batch({"x": torch.zeros(len(images))}, fields={name: torch.tensor(ids) for name, ids in fields.items()})


def test_the_loss_is_clips():
    output = F.normalize(torch.randn(5, 2, 4), dim=-1)
    logits, targets = 7 * output[:, 0] @ output[:, 1].T, torch.arange(5)
    expected = (F.cross_entropy(logits, targets) + F.cross_entropy(logits.T, targets)) / 2
    torch.testing.assert_close(Retrieve(7).loss(output, pairs([0, 1, 2, 3, 4])).mean(), expected)


def test_captions_of_one_image_are_not_each_others_negatives():
    assert Retrieve(7).loss(torch.randn(3, 2, 4), pairs([8, 8, 8])).tolist() == [0, 0, 0]


def test_equal_captions_are_not_each_others_negatives_in_any_task():
    assert Retrieve(7).loss(torch.randn(3, 2, 4), pairs([0, 1, 2], [5, 5, 5], [0, 0, 1])).tolist() == [0, 0, 0]
    assert Retrieve(7).loss(F.normalize(torch.randn(2, 2, 4), dim=-1), pairs([0, 0], [5, 6], [0, 1])).min() > 0


def test_text_hashes_depend_on_the_text_alone():
    first, second = (hash_texts(Column.of(np.array(texts))).tolist() for texts in (["a", "b", "a"], ["b", "cc"]))
    assert first[0] == first[2] and first[1] == second[0] and len({*first, *second}) == 3


def test_perfect_embeddings_score_1_when_images_share_captions():
    stream = make_plan(compose(["dataset=digit_captions", "scenario=dil", "scenario.tasks=1"])).stream
    table = stream.test[0].table.select(stream.test[0].rows)
    captions = table.columns["text"].values[table.columns["text"].index]
    embeddings = F.one_hot(torch.from_numpy(np.unique(captions, return_inverse=True)[1])).float()
    assert embeddings.shape[1] < len(captions) / 3
    scores = Retrieve(1).scores(torch.stack([embeddings, embeddings], 1), Truth(table), 0, 0)
    assert all(hits.all() for hits in scores.values())


@pytest.mark.parametrize("seed", range(5))
def test_recall_equals_a_naive_search_in_which_any_equal_caption_counts(seed):
    torch.manual_seed(seed)
    image_ids, text_ids = torch.randint(6, (20,)) * 3, torch.randint(9, (20,)) * 2**50
    images, texts = torch.randn(18, 4)[image_ids], torch.randn(9, 4)[text_ids // 2**50]
    truth = SimpleNamespace(images=image_ids, texts=text_ids)
    scores = Retrieve(1).scores(torch.stack([images, texts], 1), truth, 0, 0)
    gallery = dict(zip(image_ids.tolist(), images, strict=True))
    true_pairs = set(zip(image_ids.tolist(), text_ids.tolist(), strict=True))
    assert scores["image_to_text"].tolist() == [
        (image_id, int(text_ids[(texts @ gallery[image_id]).argmax()])) in true_pairs for image_id in sorted(gallery)
    ]
    assert scores["text_to_image"].tolist() == [
        (max(gallery, key=lambda k: gallery[k] @ text), text_id) in true_pairs
        for text, text_id in zip(texts, text_ids.tolist(), strict=True)
    ]


def test_mod_x_distils_a_row_whose_nearest_text_is_an_equal_caption(monkeypatch, run):
    masks = []

    def record_mask(new, old, matching):
        masks.append(matching)
        return disorder(new, old, matching)

    monkeypatch.setattr("mmcl_bench.methods.adaptation.mod_x.disorder", record_mask)
    run("dataset=digit_captions", "scenario=dil", "method=mod_x", "dataset.max_per_class=120", "train.epochs=1")
    assert any(mask.sum() > len(mask) for mask in masks)  # each image has one caption, so these are equal captions


def test_a_format_1_memory_gains_text_ids_that_match_no_other_caption():
    state = {"methods.0.memory.fields:image": torch.tensor([4, 5, 6])}
    migrate_checkpoint({"state": state})
    text_ids = state["methods.0.memory.fields:text"]
    assert len(text_ids.unique()) == 3 and (text_ids < 0).all() and text_ids.dtype == torch.int64


def test_the_fisher_is_each_pairs_loss_against_fixed_negatives(run, samples_of):
    learner, samples = samples_of(run("dataset=digit_captions", "scenario=dil"))
    model, batch = learner.model, samples.take(torch.arange(len(samples)))
    images, texts = model.embed(batch, "image"), model.embed(batch, "text")
    expected = {name: torch.zeros_like(parameter) for name, parameter in model.named_parameters()}
    for row in range(len(batch)):
        others, own = (batch.inputs["text"] != batch.inputs["text"][row]).any(1), (images[row] @ texts[row])[None]
        sides = [
            torch.cat([own, negatives[others].detach() @ query[row]])
            for query, negatives in ((images, texts), (texts, images))
        ]
        loss = -sum((20 * side).log_softmax(0)[0] for side in sides) / 2
        for name, gradient in zip(
            expected, torch.autograd.grad(loss, list(model.parameters()), retain_graph=True), strict=True
        ):
            expected[name] += gradient**2 / len(batch)
    for size in (1, 3):
        torch.testing.assert_close(
            api.fisher_diagonal(model, learner.objective, samples, "sampled", size), expected, rtol=1e-3, atol=1e-5
        )


def test_a_cell_is_the_mean_of_both_directions(run):
    record = run("dataset=digit_captions", "scenario=dil", "dataset.max_test_per_class=30")
    means = (torch.tensor(record.directions["image_to_text"]) + torch.tensor(record.directions["text_to_image"])) / 2
    torch.testing.assert_close(torch.tensor([record.baseline, *record.matrix]), means)
