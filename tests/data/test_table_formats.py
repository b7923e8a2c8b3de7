"""Generated tables in each format and spelling must give the rows that they were written from."""

import bz2
import gzip
import json
import lzma
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from own_data import load, made, refusal, texts, write

from mmcl_bench.data.readers import banking, cifar, imagenet, questions, table
from mmcl_bench.errors import UserError

ROWS = [("café – 5 €", "thé"), ("naïve, ]", "crème"), ("// plain", "thé"), ("last", "crème")]
CSV = "text,label\n" + "".join(f'"{text}",{label}\n' for text, label in ROWS)
OBJECTS = [{"text": text, "label": label} for text, label in ROWS]
JSON_LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in OBJECTS)
COLUMNS = {name: [row[name] for row in OBJECTS] for name in ("text", "label")}


def read_rows(path, split="train", **options):
    records = table.read(split, Path(path), **options)
    return [(text, records.class_names[k]) for text, k in zip(records.inputs["text"], records.labels, strict=True)]


def write_workbook(path, **worksheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in worksheets.items():
        worksheet = workbook.create_sheet(name)
        for row in rows:
            worksheet.append(row)
    workbook.save(made(path))


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("t.csv", CSV.encode(), "utf-8"),
        ("t.csv", CSV.encode("cp1252"), "windows-1252"),
        ("t.txt", ("\ufeff" + CSV.replace('",', '"\t').replace("t,l", "t\tl")).encode("utf-16-le"), "utf-16le"),
        ("t.jsonl", ("\ufeff" + JSON_LINES).encode("utf-16-be"), "utf-16be"),
        ("t.csv.gz", gzip.compress(CSV.encode("cp1252")), "windows-1252"),
        ("t.JSONL.BZ2", bz2.compress(JSON_LINES.encode()), "utf-8"),
        ("t.csv.xz", lzma.compress(CSV.encode()), "utf-8"),
    ],
    ids=range(7),
)
def test_text_is_decoded_and_its_encoding_reported(name, content, encoding):
    write(f"d/{name}", content)
    assert read_rows(f"d/{name}") == ROWS
    assert table.read("train", Path("d", name)).origin.notes[0].startswith(f"Decoded {name} as {encoding}.")


def test_dataset_encoding_overrides_the_default_and_never_falls_back():
    write("t.csv", "text,label\nда,a\nнет,a\nдом,b\nкот,b\n".encode("cp1251"))
    data = load("dataset=table", "dataset.path=t.csv", "dataset.encoding=cp1251")
    assert sorted(texts(data.train) + texts(data.test)) == ["да", "дом", "кот", "нет"]
    assert "Cannot decode" in refusal("dataset=table", "dataset.path=t.csv", "dataset.encoding=utf-8")
    assert "not a text encoding" in refusal("dataset=table", "dataset.path=t.csv", "dataset.encoding=klingon")


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({name: {str(9 + k): cells[k] for k in (3, 1, 2, 0)} for name, cells in COLUMNS.items()}),
        json.dumps(dict(enumerate(OBJECTS))),
        json.dumps({"columns": ["text", "label"], "index": [0, 1, 2, 3], "data": ROWS}),
        json.dumps({"schema": {"fields": [{"name": "text"}]}, "data": OBJECTS}),
        json.dumps({"task": "drinks", "rows": OBJECTS}),
        json.dumps({"train": OBJECTS, "test": OBJECTS[:1]}),
        json.dumps(COLUMNS | {"version": 2}),
        "// exported\n" + json.dumps(OBJECTS, indent=1).replace("\n]", ",\n]"),
        f"```json\n{JSON_LINES}```\n",
        "\n".join(json.dumps(row, indent=2) for row in OBJECTS),
    ],
    ids=range(10),
)
def test_json_layouts(content):
    write("t.json", content)
    assert read_rows("t.json") == ROWS


@pytest.mark.parametrize(
    "content",
    [
        "Task,sentiment\nx,y,label\n0.5,2,1\n1.5,3,0\n2.5,4,1\n",
        "x,y,label\nkg,m,\n0.5,2,1\n1.5,3,0\n2.5,4,1\n",
        "id,x,y,label\n1,0.5,2,1\n2,1.5,3,0\n3,2.5,4,1\nTotal,4.5,9,2\n",
        "```csv\nx,y,label\n0.5,2,1\n1.5,3,0\n2.5,4,1\0\0\n```",
    ],
)
def test_rows_around_the_data_are_skipped(content):
    write("t.csv", content)
    records = table.read("train", Path("t.csv"), {"features": "*"})
    assert np.array(list(records.inputs["features"])).tolist() == [[0.5, 2], [1.5, 3], [2.5, 4]]
    assert (records.class_names, records.labels) == (["0", "1"], [1, 0, 1])


def test_a_sample_with_the_text_total_is_kept():
    write("t.csv", "text,label\na,1\nb,1\nc,0\ntotal,1\n")
    assert read_rows("t.csv")[-1] == ("total", "1")


def read_numbers(cells, **options):
    write("t.csv", "x;label\n" + "".join(f"{cell};a\n" for cell in cells))
    return [item.item() for item in table.read("train", Path("t.csv"), {"features": "x"}, **options).inputs["features"]]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0,5", "1.234", "1,250", "7"], [0.5, 1234, 1.25, 7]),
        (["1 234,5", "-2.500,75", "1,5E+01"], [1234.5, -2500.75, 15]),
        (["1,234.5", "1,250", "1'000"], [1234.5, 1250, 1000]),
        (["−2.5", "(2.5)", "2.5-", "１.２５０"], [-2.5, -2.5, -2.5, 1.25]),
        (["0,125"], [0.125]),
    ],
)
def test_number_formats(cells, expected):
    assert read_numbers(cells) == expected


def test_an_ambiguous_comma_needs_dataset_decimal():
    with pytest.raises(UserError, match=r"'1,250' \(t.csv, line 3, column x\).*dataset.decimal=comma"):
        read_numbers(["7", "1,250"])
    assert [read_numbers(["1,250"], decimal=mark) for mark in ("comma", "point")] == [[1.25], [1250]]
    with pytest.raises(UserError, match="Use one decimal mark"):
        read_numbers(["0.5", "0,5"])


def test_workbooks():
    rows = [("text", "label"), *ROWS]
    write_workbook("one.xlsx", notes=[["About"]], data=[["Report"], [], *((None, *row) for row in rows)])
    assert read_rows("one.xlsx") == ROWS
    write_workbook("splits.xlsx", Test=[rows[0], (7, 1)], Train=rows)
    assert (read_rows("splits.xlsx"), read_rows("splits.xlsx", "test")) == (ROWS, [("7", "1")])
    write_workbook("two.xlsx", old=[rows[0], ("x", "#N/A")], new=rows)
    assert read_rows("two.xlsx", sheet="new") == ROWS
    for sheet, message in [(None, "old, new. Set dataset.sheet"), ("old", "sheet old, row 2"), ("x", "are: old, new")]:
        with pytest.raises(UserError, match=message):
            read_rows("two.xlsx", sheet=sheet)


@pytest.mark.parametrize("file_format", ["parquet", "csv"])
@pytest.mark.parametrize("keys", [["label"], ["split", "label"], ["label", "split"]])
def test_hive_partitions_become_columns(keys, file_format):
    labels, splits = ["train", "a/b", "007"] * 2, ["train"] * 3 + ["test"] * 3
    rows = pa.table({"text": list("uvwxyz"), "label": labels, "split": splits})
    ds.write_dataset(rows, "d.parquet", format=file_format, partitioning=keys, partitioning_flavor="hive")
    write("d.parquet/_SUCCESS", "")
    assert sorted(read_rows("d.parquet")) == list(zip("uvw", labels, strict=False))
    assert sorted(read_rows("d.parquet", "test")) == list(zip("xyz", labels, strict=False))


@pytest.mark.parametrize(
    "names",
    [
        ("trainset.json", "testset.json"),
        ("TrainingData.json", "devset.json"),
        ("train/rows.json", "test/rows.json"),
    ],
)
def test_file_names_give_the_splits(names):
    write(f"d/{names[0]}", json.dumps(OBJECTS))
    write(f"d/{names[1]}", json.dumps(OBJECTS[0]))
    assert (read_rows("d"), read_rows("d", "test")) == (ROWS, ROWS[:1])


@pytest.mark.parametrize(
    ("pattern", "is_sharded"),
    [
        ("train_{}.csv", True),
        ("part-{}.csv.gz", True),
        ("reviews-0000{}-of-00002.csv", True),
        ("000{}.csv", True),
        ("data_v{}.csv", False),
        ("train_v00{}.csv", False),
        ("train_202{}.csv", False),
        ("month{}.csv", False),
    ],
)
def test_only_shards_are_joined_by_default(pattern, is_sharded):
    for number in (1, 2):
        content = f"text,label\nrow {number},a\n".encode()
        write(f"d/{pattern.format(number)}", gzip.compress(content) if pattern.endswith("gz") else content)
    if not is_sharded:
        with pytest.raises(UserError, match=r"may be versions.*dataset.join_tables=true"):
            read_rows("d")
    assert read_rows("d", join_tables=not is_sharded) == [("row 1", "a"), ("row 2", "a")]


def test_banking_reads_a_windows_export():
    content = "Export\n\ntext,category\ncafé,top_up\nb,top_up\nc,Top_up.\n"
    write("train.CSV", content.encode("cp1252"))
    records = banking.read("train", Path())
    assert (records.inputs["text"], records.labels) == (["café", "b", "c"], ["top_up"] * 3)
    assert "windows-1252" in records.notes[0]


def test_tiny_imagenet_annotations_from_a_spreadsheet():
    write("wnids.txt", "n01\n")
    write("val/val_annotations.txt", 'Report;;\n;;\n"b.JPEG";"n01";3\na.JPEG;n02;4\nTotal;;7\n')
    records = imagenet.read_tiny("test", Path())
    assert ([path.name for path in records.inputs["image"]], records.labels) == (["a.JPEG", "b.JPEG"], ["n02", "n01"])
    write("val/val_annotations.txt", "a.JPEG\tn01\t3\nb.JPEG\t\t4\n")
    with pytest.raises(UserError, match="line 2"):
        imagenet.read_tiny("test", Path())


def test_a_title_cannot_shift_the_class_names_of_cifar():
    write("test_batch.bin", bytes(3073))
    write("batches.meta.txt", "Class names\nairplane\n")
    with pytest.raises(UserError, match="'Class names' where a class name is expected"):
        cifar.read("test", Path(), 10)


def test_vqa_identifiers_may_be_strings():
    annotation = {"image_id": "1", "question_id": 7.0, "answer_type": "Yes/No", "question_type": "is"}
    write("questions.json", json.dumps({"questions": [{"question_id": "7", "question": " Is it? "}]}).encode("utf-16"))
    write("annotations.json", json.dumps({"annotations": [annotation | {"answers": [{"answer": "no"}]}]}))
    records = questions.read_vqa("train", Path(), images=False)
    assert (records.inputs["text"], records.domains, records.answers) == (["Is it?"], ["yes or no"], [["no"]])
