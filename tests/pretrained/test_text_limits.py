"""No pretrained text path truncates unless asked to. The tiny tokenizer makes one token of each byte."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from mmcl_bench import api
from mmcl_bench.config.compose import compose
from mmcl_bench.models.pretrained.token_rows import fit_token_rows
from mmcl_bench.training.loop import TaskCallback
from mmcl_bench.training.plan import make_plan
from mmcl_bench.training.run import execute

PREFIX = "word " * 30


def write_table(path, header, rows):
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows(
            [[*header, "split"], *([*row, split] for split in ("train", "test") for row in rows)]
        )
    return ["dataset=table", f"dataset.path={path}", "scenario.tasks=1", "logger=none"]


def build_fitted_model(*overrides):
    plan = make_plan(compose(list(overrides)))
    model = plan.parts.model(plan.stream.outline, 8000).eval()
    return model, fit_token_rows(model, plan.stream)


@pytest.fixture
def long_bert(tiny):
    from transformers import BertConfig, BertModel

    shutil.copytree(tiny / "minilm", "bert")
    torch.manual_seed(0)
    BertModel(BertConfig.from_pretrained("bert", max_position_embeddings=200)).save_pretrained("bert")
    return ["backbone=minilm", "backbone.pretrained=bert"]


def test_minilm_reads_past_128_tokens(long_bert):
    data = write_table("long.csv", ["text", "label"], [(PREFIX + word * 9, word) for word in ("red", "blue")])
    assert api.run([*data, *long_bert, "method=ncm"]).metrics["average_accuracy"] == 1
    truncated = api.run([*data, *long_bert, "method=ncm", "backbone.text.max_tokens=128"])
    assert truncated.metrics["average_accuracy"] == 0.5
    assert any("2 of 2 texts (longest: 187 tokens) exceed 128 tokens" in note for note in truncated.notes)


@pytest.mark.parametrize("options", ["method=er", "method=er backbone.train_blocks=1", "method=l2p +method@addon=er"])
def test_a_later_tasks_longer_texts_share_batches_and_change_no_earlier_weight(long_bert, options):
    def train_first_task(length):
        parts = []
        for name, text in (("first", "short"), ("second", "x" * length)):
            write_table(f"{name}.csv", ["text", "label"], [(f"{text} {k}", name + str(k % 2)) for k in range(40)])
            parts.append(f"{name}:{{dataset:table,path:{name}.csv}}")
        overrides = ["dataset=stream", f"dataset.parts={{{','.join(parts)}}}", *long_bert, *options.split()]
        record = execute(
            make_plan(compose([*overrides, "train.steps=2", "logger=none"])), [recorder := WeightRecorder()]
        )
        assert record.status == "finished"
        return recorder.digests[0]

    assert train_first_task(10) == train_first_task(150)


class WeightRecorder(TaskCallback):
    def __init__(self):
        self.digests = []

    def on_task_end(self, learner):
        self.digests.append(learner.weights_sha256())


@pytest.mark.parametrize(
    ("name", "override"),
    [
        ("minilm", "backbone.text.max_tokens=48"),
        ("clip", "backbone.truncate_text=true"),
        ("siglip", "backbone.truncate_text=true"),
    ],
)
def test_a_text_over_the_models_limit_is_refused_with_the_count(tiny, name, override):
    texts = ["a" * 47, "b" * 48, "c" * 60]
    data = write_table("long.csv", ["text", "label"], list(zip(texts, "xyz", strict=True)))
    overrides = [*data, f"backbone={name}", f"backbone.pretrained={tiny / name}"]
    with pytest.raises(api.UserError, match=rf"2 of 3 texts \(longest: 61 tokens\) exceed 48 tokens.*{override}"):
        api.run(overrides)
    model, notes = build_fitted_model(*overrides, override)
    expected = model.encoder("text").tokenizer(texts, truncation=True, max_length=48)["input_ids"]
    assert model.prepare("text", np.array(texts)).tolist() == expected
    assert len(notes) == 1


def test_a_class_prompt_over_the_models_limit_is_refused(run, backbone):
    with pytest.raises(api.UserError, match=r"10 of 10 texts .* exceed 48 tokens"):
        run(*backbone("siglip"), f"dataset.template='{PREFIX}{{}}'")


@pytest.fixture
def smolvlm(backbone):
    return lambda *rows: [*write_table("qa.csv", ["question", "answer"], rows), *backbone("smolvlm")]


def test_smolvlm_keeps_whole_questions_and_answers_and_may_generate_them(smolvlm):
    rows = [("q" * 100 + "?", "the light is red so the driver has to stop"), ("Why?", "It is red.")]
    model, notes = build_fitted_model(*smolvlm(*rows))
    questions, answers = (
        model.prepare(key, np.array(texts))
        for key, texts in zip(("text", "answer"), zip(*rows, strict=True), strict=True)
    )
    assert model.answer_texts(torch.from_numpy(answers)) == ["The light is red so the driver has to stop.", rows[1][1]]
    assert rows[0][0] in model.tokenizer.decode(questions[0])
    assert model.generate(api.Batch({"text": torch.from_numpy(questions)})).shape[1] == answers.shape[1]
    assert notes == []


def test_smolvlm_refuses_a_question_and_an_answer_that_exceed_its_context(smolvlm):
    build_fitted_model(*smolvlm(("q" * 150, "a")))
    build_fitted_model(*smolvlm(("q", "a" * 150)))
    with pytest.raises(api.UserError, match=r"1 of 1 questions .* backbone.max_question_tokens"):
        build_fitted_model(*smolvlm(("q" * 150, "a" * 150)))
    with pytest.raises(api.UserError, match=r"1 of 1 answers \(longest: 303 tokens\)"):
        build_fitted_model(*smolvlm(("q", "a" * 300)))


def test_smolvlm_reads_an_absent_question_as_an_empty_one(smolvlm):
    model, _ = build_fitted_model(*smolvlm(("q" * 50, "a")))
    empty = torch.from_numpy(model.prepare("text", np.array([""])))
    absent = api.Batch({"text": torch.zeros_like(empty)}, {"text": torch.tensor([False])})
    assert torch.equal(model.features(absent), model.features(api.Batch({"text": empty})))


def test_whisper_refuses_clips_over_its_limit(run, backbone):
    with pytest.raises(api.UserError, match="audio_seconds=31 exceeds Whisper's limit of 30 seconds"):
        run(*backbone("whisper"), "dataset.audio_seconds=31", "dataset.sample_rate=1000", "dataset.max_per_class=1")
