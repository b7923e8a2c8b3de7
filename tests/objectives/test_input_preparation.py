"""Tokenization, length limits and feature scales, on generated tables."""

import zlib

import numpy as np
import pytest
import torch

from mmcl_bench import api
from mmcl_bench.data.words import split_tokens
from mmcl_bench.models.base import InputSpec
from mmcl_bench.models.generation import trimmed
from mmcl_bench.models.text import BagOfWords
from mmcl_bench.results.migrations.encoders import migrate_record

GENERATE = ["scenario=gdil", "train.epochs=80", "optimizer.lr=0.01"]
FEATURES = "dataset.columns.features=[x,y]"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("दिन और दान", ["दिन", "और", "दान"]),
        ("C++ or C#: -5 €", ["c", "+", "+", "or", "c", "#", ":", "-", "5", "€"]),
        ("ok👍🏽👎 🇫🇷", ["ok", "👍🏽", "👎", "🇫🇷"]),
        ("猫が好き cat", ["猫", "が", "好", "き", "cat"]),
        ("ดี ดู", ["ดี", "ดู"]),
        (" \n", []),
    ],
)
def test_tokens_keep_marks_and_symbols(text, expected):
    assert split_tokens(text) == expected


@pytest.mark.parametrize(
    "texts",
    [
        ("caf\u00e9", "CAFE\u0301"),
        ("\uff21\ufb01", "afi"),
        ("\u2764\ufe0f", "\u2764"),
        ("co\u00adop", "coop"),
        ("Straße", "STRASSE"),
        ("it\u2019s", "it's"),
    ],
)
def test_equivalent_spellings_have_equal_tokens(texts):
    assert split_tokens(texts[0]) == split_tokens(texts[1])


def test_the_encoder_takes_the_mean_over_every_word_of_a_text_of_any_length():
    encoder = BagOfWords(InputSpec([], 0, max_text_tokens=2), buckets=16, max_words=None, width=4)
    texts = ["b a b", " ".join(f"w{k % 700}" for k in range(5000)), "a"]
    entries = encoder.prepare(np.array(texts))
    assert entries.shape == (3, 16)
    buckets = [torch.tensor([1 + zlib.crc32(word.encode()) % 16 for word in text.split()]) for text in texts]
    expected = encoder.dense(torch.stack([encoder.embedding(ids).mean(0) for ids in buckets])).relu()
    torch.testing.assert_close(encoder(torch.from_numpy(entries)), expected)
    assert encoder(torch.from_numpy(encoder.prepare(np.array([""])))).isfinite().all()


def test_short_token_rows_are_trimmed_without_reading_an_accelerator():
    assert trimmed(torch.tensor([[4, -1, -1], [5, 6, -1]])).shape == (2, 2)
    assert trimmed(torch.empty(2, 32, dtype=torch.long, device="meta")).shape == (2, 32)


@pytest.mark.parametrize(
    "words",
    [("दिन", "दान"), ("👍", "👎"), ("B+", "B-"), ("pad " * 300 + "red " * 99, "pad " * 300 + "blue " * 99)],
    ids=lambda words: ascii(words[0][:3]),
)
def test_classes_that_differ_in_a_mark_a_symbol_or_a_late_word_are_learned(run_table, words):
    rows = [{"text": f"{words[k % 2]} {k}", "label": "ab"[k % 2]} for k in range(100)]
    assert run_table(rows, "train.epochs=20", "optimizer.lr=0.01").matrix == [[1]]


def test_long_answers_are_learned_and_load_model_generates_them(run_table):
    answers = {"stop": "the light is red so the driver has to stop before the line and wait for green", "go": "drive"}
    rows = [
        {"question": f"{word} {k}", "answer": answer, "split": "train" if k else "test"}
        for k in range(5)
        for word, answer in answers.items()
    ]
    record = run_table(rows, *GENERATE)
    assert record.matrix == [[1]]
    assert api.load_model(record.run_dir).predict(text=["stop 1", "go " * 500]) == list(answers.values())


def test_the_lengths_of_later_and_test_rows_change_no_weight(run_table):
    def train_first_task(suffix):
        rows = [
            {"question": f"what is {k}", "answer": f"it is {k % 2}", "task": task, "split": split}
            for task in (1, 2)
            for split in ("train", "test")
            for k in range(6)
        ]
        for row in rows[6:]:
            row["question"] += f" {row['split']} {row['task']}{suffix}"
            row["answer"] += suffix
        return run_table(rows, "scenario=gdil", "scenario.limit=1", "train.epochs=3").weights_sha256

    assert train_first_task("") == train_first_task("".join(f" w{k}" for k in range(90)))


def generate_feature_rows(task=1, offset=50_000.0, test_offset=0.0):
    """Return rows in which x is noise in large units and y decides the class."""
    random = np.random.default_rng(task)
    return [
        {
            "x": offset + 3000 * random.normal() + (test_offset if k < 40 else 0),
            "y": k % 2 + 0.1 * random.normal(),
            "label": f"class {task}{k % 2}",
            "task": task,
            "split": "test" if k < 40 else "train",
        }
        for k in range(200)
    ]


def test_a_feature_in_large_units_does_not_hide_the_others_in_training_or_in_load_model(run_table):
    record = run_table(generate_feature_rows(), FEATURES)
    assert record.matrix == [[1]]
    model = api.load_model(record.run_dir)
    assert model.predict(features=[[52_000, 0], [52_000, 1]]) == ["class 10", "class 11"]


def test_later_and_test_rows_change_no_scale(run_table):
    def train_first_task(rows):
        return run_table(rows, FEATURES, "scenario.limit=1", "train.epochs=1").weights_sha256

    expected = train_first_task(generate_feature_rows() + generate_feature_rows(2))
    assert train_first_task(generate_feature_rows(test_offset=1e6) + generate_feature_rows(2, 1e9)) == expected


def test_features_that_first_appear_in_a_later_task_are_scaled_by_that_task(run_table):
    first = [
        row | {"x": "", "y": "", "text": f"{row['label']} row {k}"} for k, row in enumerate(generate_feature_rows())
    ]
    second = [row | {"text": ""} for row in generate_feature_rows(2)]
    record = run_table(first + second, FEATURES, "scenario=mdtil", "dataset.columns.text=text")
    assert [task.modalities for task in record.tasks] == [["text"], ["features"]]
    assert record.matrix[1][1] == 1


def test_a_feature_that_is_constant_in_the_first_task_can_be_learned_from_later(run_table):
    first = [row | {"x": 0} for row in generate_feature_rows()]
    record = run_table(first + generate_feature_rows(2), FEATURES, "scenario=til", "train.epochs=40")
    assert record.matrix[0][0] == 1 and record.matrix[1][1] > 0.9


def test_a_format_1_model_keeps_its_tokenizer_positions_and_unscaled_features():
    backbone = {
        "text": {"_target_": "mmcl_bench.models.text.BagOfWords", "max_words": 4},
        "decoder": {"_target_": "mmcl_bench.models.decoder.ByteDecoder", "max_tokens": 48},
        "features": {"_target_": "mmcl_bench.models.images.MLP"},
    }
    migrate_record({"tasks": [{"modalities": ["text", "features"]}], "config": {"backbone": backbone}})
    assert (backbone["decoder"]["learned_positions"], backbone["features"]["standardize"]) == (48, False)
    encoder = BagOfWords(InputSpec([], 0), 999, 4, 4, backbone["text"]["tokenizer"])
    assert np.array_equal(*encoder.prepare(np.array(["दिन!", "दान"])))
