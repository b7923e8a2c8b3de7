import gzip
import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from mmcl_bench import api
from mmcl_bench.models.decoder import ByteDecoder
from mmcl_bench.objectives.scorers import score_answer
from mmcl_bench.objectives.vqa import normalise


@pytest.mark.parametrize(
    ("answer", "normal"),
    [
        (" The Two\tdogs. ", "2 dogs"),
        ("none", "0"),
        ("1,000.5", "1000.5"),
        ("red, white", "red white"),
        ("t-shirt/top", "t shirt top"),
        ("dont know!", "don't know"),
        ("couldnt've", "couldn't've"),
        ("10:30", "10:30"),
    ],
)
def test_normalisation(answer, normal):
    assert normalise(answer) == normal


def test_soft_accuracy_and_exact_match():
    scores = [score_answer("vqa", "Two.", ["2"] * matches + ["3"] * (10 - matches)) for matches in (0, 1, 2, 3, 4, 10)]
    assert scores == pytest.approx([0, 0.3, 0.6, 0.9, 1, 1])
    assert (score_answer("vqa", "a table", ["table"]), score_answer("vqa", "tables", ["table"])) == (1, 0)


def test_cached_batched_decoding_equals_rereading_each_answer_from_its_start():
    torch.manual_seed(0)
    decoder, features = ByteDecoder(5, 8, 16, 2, None, 4).eval(), torch.randn(12, 5) * 3
    decoder.head[1].bias.data[0] += 1.2  # so that answers end, at different lengths
    expected = []
    for row in features:
        tokens = []
        while len(tokens) < 9 and tokens[-1:] != [0]:
            tokens.append(int(decoder(row[None], torch.tensor([[*tokens, 0]]))[0, -1].argmax()))
        expected.append(tokens + [-1] * (9 - len(tokens)))
    assert decoder.generate(features).tolist() == expected
    assert len({row.count(-1) for row in expected}) > 1


def test_any_text_survives_the_byte_vocabulary():
    decoder, answers = ByteDecoder(1, 15, 4, 1, None, 4), ["crème brûlée", "", "猫"]
    assert decoder.texts(torch.from_numpy(decoder.prepare(np.array(answers)))) == answers


def test_the_loss_and_the_fisher_equal_one_sample_at_a_time(run, samples_of):
    learner, samples = samples_of(
        run("scenario=gdil", "scenario.limit=1", "scenario.tasks=null", "dataset.max_per_class=6")
    )
    model, objective = learner.model, learner.objective
    batch, losses = samples.take(torch.arange(6)), []
    expected = {name: torch.zeros_like(parameter) for name, parameter in model.named_parameters()}
    for row in range(6):
        one = batch.take(torch.tensor([row]))
        answer = one.fields["answer"][one.fields["answer"] >= 0]
        log_likelihood = -F.cross_entropy(model.answer_logits(one, answer[None])[0], answer, reduction="sum")
        losses.append(-log_likelihood / len(answer))
        for name, gradient in zip(expected, torch.autograd.grad(log_likelihood, list(model.parameters())), strict=True):
            expected[name] += gradient**2 / 6
    torch.testing.assert_close(objective.loss(objective.output(model, batch), batch), torch.stack(losses))
    torch.testing.assert_close(
        api.fisher_diagonal(model, objective, samples, "empirical", 4), expected, rtol=1e-3, atol=1e-6
    )


def test_finetuning_forgets_how_to_answer_and_replay_does_not(run):
    schedule = [
        "scenario=gdil",
        "scenario.tasks=null",
        "scenario.limit=2",
        "dataset.max_per_class=300",
        "dataset.max_test_per_class=50",
        "train.epochs=12",
    ]
    finetune, er = run(*schedule), run(*schedule, "method=er")
    assert max(finetune.baseline) < 0.1 and min(np.diag(finetune.matrix)) > 0.6
    assert finetune.metrics["forgetting"] > 0.5 and er.metrics["forgetting"] < 0.1
    blank = np.zeros((8, 8), np.uint8)
    assert api.load_model(er.run_dir).predict(image=[blank], text=["is this digit odd or even"])[0] in ("odd", "even")


@pytest.mark.real_data
def test_soft_accuracy_on_real_annotations_follows_the_table(data_root):
    for row in json.loads(gzip.decompress((data_root / "vqa_v2/annotations.json.gz").read_bytes()))["annotations"]:
        given = [answer["answer"] for answer in row["answers"]]
        matches = sum(normalise(answer) == normalise(given[-1]) for answer in given)
        assert score_answer("vqa", given[-1], given) == pytest.approx([0, 0.3, 0.6, 0.9, 1][min(matches, 4)])
