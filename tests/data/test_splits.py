"""Cuts and overlaps, on generated tables."""

import json
from collections import Counter

import numpy as np
import pytest
from own_data import items, labels, load, picture, refusal, shades, texts, write
from PIL import Image

from mmcl_bench.config.compose import compose
from mmcl_bench.training.plan import make_plan

TABLE = ("dataset=table", "dataset.path=d/t.jsonl")
VALIDATION = "eval.split=validation"


def write_table(rows):
    rows = list(rows)
    for shade in {row["image"] for row in rows if "image" in row}:
        picture(f"d/{shade}.png", shade)
    rows = [row | {"image": f"{row['image']}.png"} if "image" in row else row for row in rows]
    write("d/t.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def generate_vector(seed):
    return np.random.default_rng(seed).random(12).round(3).tolist()


@pytest.mark.parametrize("split", ["test", "validation"])
def test_equal_texts_stay_on_one_side(split):
    spellings = ["text {}", "text {}", "Text {}", "text   {}"]
    write_table({"text": spelling.format(k), "label": k % 4} for spelling in spellings for k in range(200))
    data = load(*TABLE, f"eval.split={split}")
    train, held_out = ({text.split()[1] for text in texts(table)} for table in (data.train, data.test))
    assert not train & held_out and len(data.test) == {"test": 160, "validation": 64}[split]


def test_equal_vectors_stay_on_one_side():
    write_table({"x": k % 50, "y": 0.5, "label": k % 2} for k in range(200))
    data = load(*TABLE, "dataset.columns.features=[x,y]")
    train, test = ({x for x, _ in items(table, "features")} for table in (data.train, data.test))
    assert not train & test and len(data.test) == 40


def test_one_image_in_two_formats_stays_on_one_side():
    for shade in range(40):
        picture(f"d/{shade % 2}/{shade}.png", shade)
        Image.open(f"d/{shade % 2}/{shade}.png").save(f"d/{shade % 2}/copy{shade}.bmp")
    data = load("dataset=folder", "dataset.path=d")
    assert not set(shades(data.train)) & set(shades(data.test)) and len(data.test) == 16


def test_a_description_of_a_few_images_joins_them_and_a_generic_text_does_not():
    write_table({"image": k, "text": f"item {k // 4}" if k < 80 else "none", "label": k // 4 % 2} for k in range(200))
    data = load(*TABLE)
    assert set(texts(data.train)) & set(texts(data.test)) == {"none"} and 38 <= len(data.test) <= 42


@pytest.mark.parametrize("target", ["label", "answer"])
def test_questions_do_not_chain_images_together(target):
    write_table({"image": k, "question": f"q{k + step}", target: "yes"} for k in range(50) for step in (0, 1))
    data = load(*TABLE)
    assert len(data.test) == 20 and not set(shades(data.train)) & set(shades(data.test))


def test_an_embedding_joins_its_questions_and_a_one_hot_code_does_not():
    write_table(
        {"question": f"q{k}", "answer": "yes", "video": generate_vector(k // 10), "code": np.eye(50)[k % 50].tolist()}
        for k in range(400)
    )
    data = load(*TABLE, "+dataset.columns.video=video", "+dataset.columns.code=code")
    train, test = ({int(text[1:]) for text in texts(table)} for table in (data.train, data.test))
    assert len(test) == 80 and not {k // 10 for k in train} & {k // 10 for k in test}


def test_a_table_without_distinct_samples_is_refused_with_the_cause():
    write_table({"text": f"t{k % 2}", "label": k % 2} for k in range(20))
    assert "the 20 rows form 2 such sets" in refusal(*TABLE)


@pytest.mark.parametrize("rows_per_domain", [1, 2, 3])
def test_many_small_domains_give_the_test_fraction(rows_per_domain):
    write_table({"text": f"t{k}", "label": k // 600, "domain": k // rows_per_domain} for k in range(1200))
    assert Counter(labels(load(*TABLE).test)) == {"0": 120, "1": 120}
    assert Counter(labels(load(*TABLE, VALIDATION).test)) == {"0": 48, "1": 48}


@pytest.mark.parametrize("large_group_size", [150, 300, 700])
def test_one_large_group_gives_the_test_fraction_for_every_seed(large_group_size):
    write_table({"text": "spam" if k < large_group_size else f"t{k}", "label": "a"} for k in range(1000))
    assert [len(load(*TABLE, f"dataset.split_seed={seed}").test) for seed in range(10)] == [200] * 10


@pytest.mark.parametrize("scenario", ["til", "dil"])
@pytest.mark.parametrize("split", ["test", "validation"])
def test_one_row_for_each_class_and_domain_tests_every_task(scenario, split):
    write_table({"text": f"t{k}", "label": k // 8, "domain": k % 8} for k in range(64))
    fingerprints = set()
    for seed in range(3):
        plan = make_plan(compose([*TABLE, f"scenario={scenario}", f"eval.split={split}", f"seed={seed}"]))
        test = plan.datasets[0].test
        assert len(set(labels(test))) == len(set(test.domains)) == 8 and len(test) <= 18
        fingerprints.add(plan.data_fingerprint)
    assert len(fingerprints) == 1


def test_rare_classes_in_large_groups_do_not_inflate_the_cut():
    write_table(
        {"image": k, "text": f"q{j}", "label": f"rare{k // 2}" if j == 0 else "a"}
        for k in range(100)
        for j in range(10)
    )
    assert 200 <= len(load(*TABLE).test) <= 260


def get_patients(table):
    return {text.split()[0] for text in texts(table)}


def write_patients():
    write_table({"text": f"p{k // 6} t{k}", "label": k % 3, "group": f"p{k // 6}"} for k in range(300))


@pytest.mark.parametrize("split", ["test", "validation"])
def test_a_group_stays_on_one_side(split):
    write_patients()
    data = load(*TABLE, f"eval.split={split}")
    assert not get_patients(data.train) & get_patients(data.test)
    assert len(data.test) == {"test": 60, "validation": 24}[split]


def test_a_cap_counts_a_group_as_one():
    write_table({"text": f"p{k // 6} t{k}", "label": k // 6 % 2, "group": f"p{k // 6}"} for k in range(300))
    data = load(*TABLE, "dataset.max_per_class=5")
    assert [(len(table), len(get_patients(table))) for table in (data.train, data.test)] == [(48, 8), (12, 2)]


def test_shards_keep_groups_whole():
    write_patients()
    stream = make_plan(compose([*TABLE, "scenario=dil", "scenario.shift=shard"])).stream
    assert [len(get_patients(part.table.select(part.rows))) for part in stream.train] == [8] * 5


def test_test_rows_that_overlap_training_are_marked_and_counted():
    train = [
        {"image": k, "text": f"t{k}" if k < 10 else "what is this", "group": f"g{k}", "split": "train"}
        for k in range(30)
    ]
    test = [
        {"image": 0, "text": "new"},
        {"image": 100, "text": "t1"},
        {"image": 101, "text": "other", "group": "g2"},
        {"image": 102, "text": "what is this", "group": "unseen"},
        {"image": 103, "text": "new"},
    ]
    write_table({"label": "a", "split": "test"} | row for row in train + test)
    data = load(*TABLE)
    assert data.test.overlaps_training.tolist() == [True, True, True, False, False]
    assert any("share 1 image file, 1 group, 1 text, so 3 of 5 test samples" in note for note in data.notes)


def test_texts_overlap_and_questions_about_other_images_do_not():
    splits = ["train"] * 20 + ["test"] * 2
    write_table({"text": f"t{k % 21}", "label": "a", "split": split} for k, split in enumerate(splits))
    assert load(*TABLE).test.overlaps_training.tolist() == [False, True]
    write_table({"image": k, "question": f"t{k % 21}", "answer": "a", "split": s} for k, s in enumerate(splits))
    assert load(*TABLE).test.overlaps_training is None


# The fingerprints and test rows are those that release 6fc0d67 gives for the same tables.
@pytest.mark.parametrize(
    ("generate_row", "stored_fingerprint", "stored_texts"),
    [
        (lambda k: {"text": f"t{k}"}, "4e5978533f71", "t4 t16 t21 t27 t28 t31 t32 t33"),
        (lambda k: {"text": f"t{k}" if k else "long " * 5000}, "72d9b14252bf", "t4 t16 t21 t27 t28 t31 t32 t33"),
        (lambda k: {"text": f"t{k % 20}"}, "b87e1d97274f", None),
        (lambda k: {"text": f"t{k}", "domain": max(k, 10)}, "f188d17da3fc", None),
    ],
    ids=["distinct", "one long text", "duplicates", "small domains"],
)
def test_the_fingerprint_of_stored_runs_changes_only_with_the_cut(generate_row, stored_fingerprint, stored_texts):
    write_table(generate_row(k) | {"label": k % 2} for k in range(40))
    data = load(*TABLE)
    assert data.fingerprint.startswith(stored_fingerprint) == (stored_texts is not None)
    assert stored_texts in (None, " ".join(texts(data.test)))
