"""Which columns of a generated table become inputs, labels and groups."""

import json
from pathlib import Path

import pytest
from own_data import items, labels, load, picture, refusal, shades, texts, write

from mmcl_bench.data.readers import table
from mmcl_bench.errors import UserError
from mmcl_bench.results.migrations.table_columns import migrate_record

TABLE = ("dataset=table", "dataset.path=t.csv")


def read_objects(rows, **options):
    write("t.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    return table.read("train", Path("t.jsonl"), **options)


def read_labels(names, **options):
    records = read_objects([{"text": f"row {k}", "label": name} for k, name in enumerate(names)], **options)
    return [records.class_names[label] for label in records.labels]


def test_a_pattern_matches_only_inputs():
    header = "Unnamed: 0,a,target,target_id,site,task,group,b"
    write("t.csv", f"{header}\n" + "".join(f"{k},{k},{k % 2},{k % 2},7,8,{k},{-k}\n" for k in range(10)))
    roles = (*TABLE, "dataset.columns.label=target", "dataset.columns.domain=site", "dataset.columns.task=false")
    data = load(*roles, "dataset.columns.features=*")
    assert sorted(items(data.train, "features") + items(data.test, "features")) == [[k, -k] for k in range(10)]
    assert any(note.startswith("dataset.columns.features=* matched: a, b. Excluded") for note in data.notes)
    data = load(*roles, "dataset.columns.text=*")
    assert {*texts(data.train), *texts(data.test)} == {f"{k}\n{-k}" for k in range(10)}
    assert "matches no input column" in refusal(*roles, "dataset.columns.features=targ*")
    for override in ("dataset.columns.features=[a,target]", "dataset.columns.text=target"):
        assert "includes the target column target" in refusal(*roles, override)


def test_lists_beside_a_named_input_are_unused_unless_requested():
    rows = [{"text": f"row {k}", "label": k % 2, "votes": [k % 2] * (2 + k), "sensor": [0.5]} for k in range(4)]
    records = read_objects(rows)
    assert list(records.inputs) == ["text"] and "Columns not used: votes, sensor." in records.origin.notes
    assert list(read_objects(rows, columns={"motion": "sensor"}).inputs) == ["text", "motion"]
    assert list(read_objects(rows, all_arrays=True).inputs) == ["text", "votes", "sensor"]
    assert list(read_objects([row | {"features": [1]} for row in rows]).inputs) == ["text", "features"]


def test_without_a_named_input_integer_lists_are_not_guessed_to_be_one():
    row = {"label": 1, "votes": [1, 1]}
    assert list(read_objects([row | {"video": [0.5], "sound": "[1.5 2]"}]).inputs) == ["video", "sound"]
    with pytest.raises(UserError, match=r"votes, tokens\. Name the input"):
        read_objects([row | {"tokens": [4, 9]}])


def test_a_cut_keeps_each_group_on_one_side():
    write(
        "t.csv",
        "text,label,patient\n" + "".join(f"{k // 5} {k},{k // 50},{k // 5}{'.0' * (k % 2)}\n" for k in range(100)),
    )
    data = load(*TABLE, "dataset.columns.group=patient")
    train, test = ({text.split()[0] for text in texts(split)} for split in (data.train, data.test))
    assert (len(train), len(test)) == (16, 4) and not train & test


@pytest.mark.parametrize(("train_suffix", "test_suffix"), [("", ".0"), (".0", ""), ("", ".00E+00")])
def test_an_integer_is_one_class_however_each_split_formats_it(train_suffix, test_suffix):
    for split, suffix in (("train", train_suffix), ("test", test_suffix)):
        write(f"d/{split}.csv", "text,label,task\n" + "".join(f"{split}{k},{k}{suffix},3{suffix}\n" for k in (1, 0)))
    data = load("dataset=table", "dataset.path=d")
    assert labels(data.test) == [f"1{train_suffix}", f"0{train_suffix}"]
    assert data.test.tasks.tolist() == data.train.tasks.tolist()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["1", "1.0", "1.0", "01", "1.5"], ["1", "1", "1", "01", "1.5"]),
        (["cat", "cat", "Cat", "cat.", "ｃａｔ"], ["cat"] * 5),
        (["Am", "Am", "Am", "AM", "AM"], None),
        (["a", "a", "A"], None),
        (["-1", "1"], None),
        (["-2", "-1", "0", "1"], None),
        (["(0, 10]", "[UNK]", "Paris, Texas", "Paris"], None),
    ],
)
def test_label_spellings(names, expected):
    assert read_labels(names) == (expected or names)


@pytest.mark.parametrize("label", ["['sea', 'sky']", "['sea' 'sky']", "[1, 2]", "[sea, sky]", "sea|sky", "sea; sky"])
def test_a_list_of_labels_is_refused(label):
    with pytest.raises(UserError, match=r"line 3: the label .* is a list of labels"):
        read_labels(["sea", "sky", label])


def test_minus_one_among_class_indices_needs_a_decision():
    with pytest.raises(UserError, match=r"line 3: the label -1, in 1 of 4 rows.*negative_labels=drop"):
        read_labels([0, 1, -1, 2])
    assert read_labels([0, 1, -1.0, 2], negative_labels="drop") == ["0", "1", "2"]
    assert read_labels([0, 1, -1], negative_labels="keep") == ["0", "1", "-1"]
    write("d/train.csv", "text,label\na,0\nb,1\n")
    write("d/test.csv", "text,label\nc,-1\n")
    for overrides in ([], ["dataset.negative_labels=drop"]):
        assert "dataset.test_split=validation or cut" in refusal("dataset=table", "dataset.path=d", *overrides)


def test_paths_start_from_image_root():
    for shade in range(2):
        picture(f"photos/{shade}.png", shade)
        picture(f"other/{shade}.png", 10 + shade)
    write("t.csv", "image,label,split\n0.png,a,train\n1.png,a,test\n")
    assert [shades(load(*TABLE, f"dataset.image_root={root}").test) for root in ("photos", "other")] == [[1], [11]]
    assert "is not a directory" in refusal(*TABLE, "dataset.image_root=absent")


@pytest.mark.parametrize(
    ("modalities", "expected"), [(["text", "sensor"], True), (["sensor"], None), (["text", "motion"], None)]
)
def test_a_format_1_run_keeps_its_array_columns(modalities, expected):
    dataset = {"_target_": "mmcl_bench.data.readers.table.read", "columns": {"features": None, "motion": "acc_*"}}
    migrate_record({"config": {"dataset": dataset}, "tasks": [{"name": "first", "modalities": modalities}]})
    assert dataset.get("all_arrays") is expected
