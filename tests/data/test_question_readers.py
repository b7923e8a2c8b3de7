import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmcl_bench.config.compose import compose
from mmcl_bench.data.load import load_datasets
from mmcl_bench.errors import UserError
from mmcl_bench.scenarios.truth import Truth


def load(*overrides):
    return load_datasets(compose(overrides))[0]


def picture(path, shade=0):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.full((8, 8), shade, np.uint8)).save(path)


def texts(table):
    return table.columns["text"].values[table.columns["text"].index].tolist()


def test_vqa_in_its_official_files():
    for part, image, shade in (("train2014", 9, 50), ("val2014", 42, 200)):
        picture(f"vqa/{part}/COCO_{part}_{image:012}.jpg", shade)
        questions = [
            {"image_id": image, "question": text, "question_id": k}
            for k, text in enumerate(["Is it red?", "How many?"])
        ]
        annotations = [
            {
                "image_id": image,
                "question_id": k,
                "question_type": kind,
                "answer_type": form,
                "answers": [{"answer": a} for a in given],
            }
            for k, kind, form, given in [
                (1, "how many", "number", ["3"] + ["2"] * 9),
                (0, "is it", "yes/no", ["no"] * 10),
            ]
        ]
        Path(f"vqa/v2_OpenEnded_mscoco_{part}_questions.json").write_text(json.dumps({"questions": questions}))
        Path(f"vqa/v2_mscoco_{part}_annotations.json").write_text(json.dumps({"annotations": annotations}))
    dataset = load("dataset=vqa_v2", "dataset.path=vqa")
    assert (texts(dataset.test), dataset.test.domains.tolist()) == (["How many?", "Is it red?"], ["count", "yes or no"])
    assert Truth(dataset.test).answers == [["2"] * 9 + ["3"], ["no"] * 10]
    assert [np.unique(table.columns["image"].values).tolist() for table in (dataset.train, dataset.test)] == [
        [50],
        [200],
    ]
    next(Path("vqa/val2014").iterdir()).unlink()
    with pytest.raises(UserError, match="lacks the image 42"):
        load("dataset=vqa_v2", "dataset.path=vqa")


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_daquar_as_a_spreadsheet_saves_it(delimiter):
    picture("data/daquar/images/a.jpg")
    rows = [
        "how many cups are there,2",
        "what color is the bed,red",
        'what is left of the bed,"night_stand, lamp"',
        "what is on the bed,pillow",
    ]
    for split in ("train", "test"):
        content = "\ufeffImage, Question,Answer\r\n" + "".join(f"images/a.jpg,{row}\r\n,,\r\n" for row in rows)
        Path(f"data/daquar/{split}.csv").write_bytes(re.sub(",(?! lamp)", delimiter, content).encode())
    table = load("dataset=daquar").test
    assert table.domains.tolist() == ["count", "colour", "position", "object"]
    assert Truth(table).answers[2] == ["lamp, night stand"] and len(table.columns["image"].values) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"Intents\ntext,intent\nhi,a\n", "no column named category"),
        (b"text,category\nhi,a\nhello,\n", "line 3"),
        (b"text,category\ncaf\x81,a\n", "dataset.encoding"),
    ],
)
def test_an_ambiguous_table_is_refused(content, message):
    Path("train.csv").write_bytes(content)
    with pytest.raises(UserError, match=message):
        load("dataset=banking77", "dataset.path=.", "cache_dir=.cache")


def test_domain_folders_get_a_test_split_that_no_seed_changes():
    for k in range(20):
        picture(f"office/{'Art' if k < 10 else 'Real World'}/{'Alarm_Clock' if k % 2 else 'Bed'}/{k}.JPG", 10 * k)
    first, second = (load("dataset=office_home", "dataset.path=office", f"seed={seed}") for seed in (0, 1))
    assert first.prompts == ["a photo of a Alarm Clock.", "a photo of a Bed."]
    assert sorted(zip(first.test.domains, first.test.labels, strict=True)) == [
        ("Art", 0),
        ("Art", 1),
        ("Real World", 0),
        ("Real World", 1),
    ]
    assert first.test.columns["image"].index.tolist() == second.test.columns["image"].index.tolist()


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("overrides", "sizes"),
    [
        ("dataset=pacs", (784, 196)),
        ("dataset=eurosat", (480, 120)),
        ("dataset=caltech101", (606, 202)),
        ("dataset=banking77", (10003, 3080)),
        ("dataset=daquar", (4245, 2187)),
        ("dataset=flickr8k", (4000, 1500)),
        ("dataset=flickr8k dataset.max_per_class=3", (15, 15)),
    ],
)
def test_real_files(data_root, overrides, sizes):
    dataset = load(*overrides.split(), f"data_root={data_root}", "dataset.image_size=16")
    assert (len(dataset.train), len(dataset.test)) == sizes


@pytest.mark.real_data
def test_real_vqa_questions(data_root):
    dataset = load("dataset=vqa_v2", "dataset.images=false", f"data_root={data_root}")
    assert len(dataset.train) + len(dataset.test) == 2962 and {len(given) for given in Truth(dataset.test).answers} == {
        10
    }
