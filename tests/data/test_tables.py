import json
import threading
from http.server import HTTPServer
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from own_data import items, labels, load, made, picture, refusal, shades, texts, tone, write
from test_readers import FakeHub

from mmcl_bench import api
from mmcl_bench.config.compose import compose
from mmcl_bench.data.readers import table
from mmcl_bench.scenarios.truth import Truth
from mmcl_bench.training.plan import make_plan
from mmcl_bench.training.preview import describe

TABLE = ("dataset=table", "dataset.path=d/t.csv")
ROWS = [("a, b", "NA"), ('say "hi"', "007"), ("thé", "train")]
CLEAN = 'text,label\n"a, b",NA\n"say ""hi""",007\nthé,train\n'
LINES = "".join(json.dumps({"text": text, "label": label}) + "\n" for text, label in ROWS)


def read(name, content, **options):
    write(name, content)
    return table.read("train", Path(name), **options)


def write_rows(path, header, rows):
    write(path, "".join(",".join(map(str, row)) + "\n" for row in [[header], *rows]))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", CLEAN),
        ("t.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("t.csv", CLEAN.replace("\n", "\r")),
        ("t.csv", CLEAN.replace("\n", "\n\n,\n")),
        ("t.csv", CLEAN.replace("\n", ",,\n")),
        ("t.csv", CLEAN.replace("é", "e\u0301").replace(" ", "\u00a0")),
        ("t.csv", 'Labelled text, 2024 "final\nLabel\n\n' + CLEAN),
        ("t.csv", 'sep=;\n TEXT ;Label\na, b; NA\u00a0\n"say ""hi""";007 \nthé;train'),
        ("t.csv", ',label,text\n0,NA, "a, b"\n1,007,say "hi"\n2,train,thé\n'),
        ("t.tsv", 'text\tlabel\na, b\tNA\nsay "hi"\t007\nthé\ttrain\n'),
        ("t.jsonl", LINES),
        ("t.jsonl", "\ufeff" + LINES.replace("\n", "\r\n\r\n").replace('"text"', '"Text"', 1).replace("NA", " NA ")),
        ("t.json", json.dumps([{"text": text, "label": label} for text, label in ROWS], indent=2)),
    ],
    ids=range(13),
)
def test_a_table_as_people_save_it(name, content):
    records = read(name, content)
    assert list(zip(records.inputs["text"], np.array(records.class_names)[records.labels], strict=True)) == ROWS


def test_quotes_in_plain_tsv_never_join_rows():
    assert read("t.tsv", 'text\tlabel\n"so\ta\nit goes"\tb\n').inputs["text"] == ['"so', 'it goes"']


def test_numbers_as_labels_are_one_class_however_typed_and_come_in_order():
    content = "".join(f'{{"text": "x", "label": {label}}}\n' for label in ("10", "2.0", '"2"', "0"))
    records = read("t.jsonl", content)
    assert (records.class_names, records.labels) == (["0", "2", "10"], [2, 1, 1, 0])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "text,label\n。,a\n".encode("shift_jis"), "neither UTF-8 nor Windows-1252"),
        ("t.csv", CLEAN + "\0" * 9 + "x,a\n", "t.csv, line 5 has a NUL byte"),
        ("t.jsonl", LINES.encode("utf-16-le"), "t.jsonl, line 1 has a NUL byte"),
        ("t.csv", 'text,label\n"two\nlines",a\n\nhi, \n', "t.csv, line 5 has no label"),
        ("t.csv", CLEAN + "well, no,a\n", "line 5 has too many cells"),
        ("t.csv", "text,label,\nwell, no,a\n", "line 2 has too many cells"),
        ("t.csv", CLEAN + '"open,a\nnext,b\n', "line 5: a quote is left open"),
        ("t.csv", CLEAN + CLEAN, "line 5 repeats the header"),
        ("t.csv", CLEAN + "x" * 1_000_001 + ",a\n", "line 5: a text is over the limit"),
        ("t.csv", "text,label,Label\nx,a,b\n", "several columns named label"),
        ("t.csv", "text,category\nx,a\n", "text, category. Name it, as in dataset.columns.label=NAME"),
        ("t.csv", "review;label\nx;a\n", "review, label. Name the input"),
        ("t.csv", "text,label,split\nx,a,train\ny,a,holdout\n", "line 3, column split: 'holdout' is not"),
        ("t.csv", "text,label\n", "has no rows"),
        ("t.csv", "", "is empty"),
        ("t.jsonl", LINES + '{"text": "x"}', "line 4 has no label"),
        ("t.jsonl", LINES + '{"text": "x", "label": NaN}', "line 4 has no label"),
        ("t.jsonl", LINES + '{"text": "x", "label": ["a", "b"]}', "line 4, column label: it holds several"),
        ("t.jsonl", LINES + '{"text": "x", "la', "line 4 is not valid JSON"),
        ("t.jsonl", LINES + "3", "line 4 is not an object"),
        ("t.jsonl", LINES + json.dumps({"text": "x" * 1_000_001, "label": 1}), "line 4, column text: a text is over"),
        ("t.parquet", "text", "t.parquet is damaged"),
        ("t.zip", "PK", "Save or unpack it as CSV"),
    ],
    ids=range(23),
)
def test_a_table_that_is_unclear_is_refused_with_its_line(name, content, message):
    with pytest.raises(api.UserError) as raised:
        read(name, content)
    assert message in str(raised.value)


def test_columns_are_mapped_joined_and_left_out():
    write("d/t.csv", "Title,Body Text,label,Kind,task\n" + "".join(f"t{k},b,no,{k % 2},x\n" for k in range(4)))
    data = load(
        *TABLE, "dataset.columns.text=[title,'body text']", "dataset.columns.label=KIND", "dataset.columns.task=false"
    )
    assert {
        (text, label) for t in (data.train, data.test) for text, label in zip(texts(t), labels(t), strict=True)
    } == {(f"t{k}\nb", str(k % 2)) for k in range(4)}
    assert data.train.tasks is None and "Columns not used: label, task." in data.notes
    assert "Correct dataset.columns.label" in refusal(*TABLE, "dataset.columns.label=sort")


def test_odd_names_need_no_quotes_beyond_the_shells():
    write_rows("Größen (2)/R&D #1.csv", "text,catégorie", [(k, k % 2) for k in range(4)])
    data = load("dataset=table", "dataset.path=Größen (2)/R&D #1.csv", "dataset.columns.label=Catégorie")
    assert data.train.class_names == ["0", "1"]


def test_paths_start_at_the_table_and_an_empty_cell_is_a_missing_modality():
    for shade in range(3):
        picture(f"media/{shade}.png", shade)
    tone("d/a.wav")
    rows = [
        ("../media/0.png", "", "x", "a", "train"),
        ("", "a.wav", "", "b", "Train"),
        ("..\\media\\1.png", "", "", "a", "test"),
    ]
    write_rows("d/t.csv", "image,audio,text,label,split", rows)
    data = load(*TABLE)
    assert (shades(data.train), texts(data.train), data.train.columns["audio"].index.tolist()) == (
        [0, None],
        ["x", None],
        [-1, 0],
    )
    assert (shades(data.test), texts(data.test), items(data.test, "audio")) == ([1], [None], [None])

    picture("media/1.png", 9)  # beyond dataset.path, and still never served stale
    assert shades(load(*TABLE).test) == [9]
    Path("media/1.png").unlink()
    assert "t.csv, line 4) does not exist" in refusal(*TABLE)
    write_rows("d/t.csv", "image,audio,text,label,split", [*rows[:2], ("", "", "", "a", "test")])
    assert "line 4 has no image or audio or text" in refusal(*TABLE)
    write_rows("d/t.csv", "image,audio,text,label,split", [*rows[:2], ("", "", "x", "c", "test")])
    assert "class 'c' that the training data lacks" in (said := refusal(*TABLE)) and "line 4" in said


def test_features_come_as_lists_files_or_columns_of_numbers():
    for k in range(4):
        np.save(made(f"d/{k}.npy"), np.full((2, 3), k))
    rows = [(f"{k}.npy", f'"[{k}, 0.5]"', k, -k, k % 2, ("train", "test")[k // 2]) for k in range(4)]
    write_rows("d/t.csv", "Video,keys,x1,x2,label,split", rows)
    test = load(*TABLE, "+dataset.columns.sensors=x*", "dataset.all_arrays=true").test
    assert {name: items(test, name)[1] for name in test.columns} == {
        "video": [[3] * 3] * 2,
        "keys_features": [3, 0.5],
        "sensors": [3, -3],
    }
    for array, message in [
        (np.zeros(5), "its shape is (5,)"),
        (np.full((2, 3), np.nan), "NaN"),
        (np.array([{}]), "pickle"),
    ]:
        np.save("d/1.npy", array)
        assert message in (said := refusal(*TABLE, "dataset.columns.features=video")) and "line 3" in said


def test_one_long_text_does_not_pad_the_others():
    write_rows("d/t.csv", "text,label", [("long " * 100_000, "a"), *((f"t{k}", k % 2) for k in range(1000))])
    train = load(*TABLE).train
    assert train.columns["text"].values.nbytes < 10**6 and len(texts(train)[0]) == 499_999


def test_slips_in_labels_are_reported():
    rows = enumerate(["a b,by day", "a b,by day", "a_b,by day", "1,by day", "1,by day", "01,by day", "01,by-day"])
    write_rows("d/t.csv", "text,label,domain", rows)
    notes = " ".join(load(*TABLE).notes)
    assert "'01' and '1', 'a b' and 'a_b'" in notes and "single training sample: 'a_b'." in notes
    assert "different domains: 'by day' and 'by-day'" in notes


@pytest.mark.parametrize("cell", ["n/a", '"[1, n/a]"', "[1 2 ... 8 9]"])
def test_a_fault_in_the_first_array_does_not_hide_its_column(cell):
    write_rows("d/t.csv", "text,sensor,label", [("x", "[1 2]" if k else cell, k % 2) for k in range(4)])
    assert f"line 2, column sensor: {cell.strip(chr(34))!r} is not a number" in refusal(
        *TABLE, "dataset.all_arrays=true"
    )


def test_a_cut_keeps_rows_that_share_an_image_together_and_every_class_in_training():
    for shade in range(10):
        picture(f"d/{shade}.png", shade)
    rare = [(f"{k}.png", f"rare{k}") for k in range(7)]
    write_rows("d/t.csv", "image,label", [*((f"{k % 10}.png", "common") for k in range(30)), *rare])
    data = load(*TABLE, "dataset.test_fraction=0.8")
    assert len(data.train) + len(data.test) == 37 and not set(shades(data.train)) & set(shades(data.test))
    assert len(set(labels(data.train))) == 8


def hub_shard(path, shades_and_labels):
    cells = []
    for shade, _ in shades_and_labels:
        picture("one.png", shade)
        cells.append({"bytes": Path("one.png").read_bytes(), "path": None})
    features = json.dumps({"info": {"features": {"Kind": {"names": ["dog", "cat"]}}}})
    columns = {"img": cells, "Kind": [label for _, label in shades_and_labels], "vec": [[0.5, 2.0]] * len(cells)}
    pq.write_table(pa.table(columns, metadata={"huggingface": features}), made(path), row_group_size=2)


def test_a_hub_data_set_by_id_from_a_local_mock(monkeypatch):
    for subset in ("en", "fr"):
        hub_shard(f"hub/{subset}/train-00000-of-00002.parquet", [(1, 0), (2, 1), (1, 0)])
        hub_shard(f"hub/{subset}/train-00001-of-00002.parquet", [(3, 1)])
        hub_shard(f"hub/{subset}/validation-00000-of-00001.parquet", [(4, 0), (2, 1)])
        hub_shard(f"hub/{subset}/test-00000-of-00001.parquet", [(5, -1)])
    overrides = ["dataset=table", "dataset.columns.image=img", "dataset.columns.label=kind", "cache_dir=cache"]
    with HTTPServer(("127.0.0.1", 0), FakeHub) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", address + "/{revision}/{filename}")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert "dataset.hub=someone/pets/FOLDER" in refusal(*overrides, "dataset.hub=someone/pets")
        unlabelled = refusal(*overrides, "dataset.hub=someone/pets/en")
        server.shutdown()
    assert "row 1 has no label" in unlabelled and "dataset.test_split=validation" in unlabelled
    data = load(*overrides, "dataset.hub=someone/pets/en", "dataset.test_split=validation", "dataset.all_arrays=true")
    assert (shades(data.train), labels(data.train)) == ([1, 2, 1, 3], ["dog", "cat", "dog", "cat"])
    assert len(data.train.columns["image"].values) == 3 and items(data.test, "vec") == [[0.5, 2.0]] * 2
    assert any("share 1 image file" in note for note in data.notes)


def test_a_folder_of_tables_is_never_guessed_at():
    for name in ("train.csv", "test.tsv", "train_old.csv"):
        write(f"d/{name}", CLEAN)
    data = load("dataset=table", "dataset.path=d")
    assert (len(data.train), len(data.test)) == (3, 3) and "Tables not used: train_old.csv." in data.notes
    write("d/train.jsonl", LINES)
    assert "several tables for train" in refusal("dataset=table", "dataset.path=d")


def test_the_objective_follows_from_the_columns():
    for shade in range(10):
        picture(f"d/{shade}.png", shade)
    write_rows("d/t.csv", "image,question,answer,label", [(f"{k}.png", "what?", f"a{k % 2}", k % 2) for k in range(10)])

    def plan(*overrides):
        return make_plan(compose([*TABLE, "scenario.tasks=1", *overrides]))

    assert plan("scenario=cil").settings.dataset.objective == "classify"
    generating = plan("scenario=gdil")
    assert sorted(Truth(generating.stream.test[0].table).answers) == [["a0"], ["a1"]]
    from_labels = plan("scenario=gdil", "dataset.columns.answer=false").stream.test[0].table
    assert (sorted(Truth(from_labels).answers), texts(from_labels)) == ([["0"], ["1"]], ["what?"] * 2)
    pairs = ["dataset.columns.text=question", "dataset.columns.label=false", "dataset.columns.answer=false"]
    assert plan("scenario=dil", *pairs).stream.outline.objectives == {"retrieve"}
    with pytest.raises(api.UserError, match="Use scenario=gdil"):
        plan("dataset.columns.label=false")


@pytest.mark.parametrize("scenario", ["cil", "til", "dil", "mdtil"])
def test_a_task_column_gives_the_tasks(scenario, capsys):
    rows = [(f"w{k % 4} {k}", f"[{k}]" * (k % 4 < 2), "abcd"[k % 4], (10, 9)[k % 4 // 2]) for k in range(20)]
    write_rows("d/t.csv", "text,sensor,label,task", rows)
    record = api.run([*TABLE, f"scenario={scenario}", "dataset.all_arrays=true", "logger=none", "train.epochs=1"])
    assert [(task.name.split()[0], task.train_size, task.test_size) for task in record.tasks] == [
        ("9", 8, 2),
        ("10", 8, 2),
    ]
    assert scenario == "dil" or [task.classes for task in record.tasks] == [["c", "d"], ["a", "b"]]
    assert scenario != "mdtil" or [task.modalities for task in record.tasks] == [["text"], ["text", "sensor"]]
    assert "sensor (1, missing in 10 samples)" in capsys.readouterr().out


def test_rows_that_no_task_has_are_counted():
    rows = [(k, k % 2, "here", "train") for k in range(4)] + [(4, 0, "here", "test"), (5, 1, "there", "test")]
    write_rows("d/t.csv", "text,label,domain,split", rows)
    shown = list(describe(make_plan(compose([*TABLE, "scenario=dil"]))))
    assert "Note: 0 training and 1 test samples are in none of these tasks." in shown


def test_the_default_backbone_learns_text_without_spaces_and_the_model_loads():
    write_rows("d/t.csv", "text,label", [(chr(0x5000 + k) + "猫犬"[k % 2], k % 2) for k in range(100)])
    record = api.run([*TABLE, "logger=none", "train.batch_size=8"], quiet=True)
    assert record.matrix == [[1.0]] and api.load_model(record.run_dir).predict(text=["白犬", "黒猫"]) == ["1", "0"]


def test_a_dry_sweep_draws_every_job_and_trains_none(command):
    result = command("mmcl-run", "-m", "scenario=mdtil,dil", "dry_run=true", "dataset.max_per_class=20")
    assert (result.returncode, result.stderr) == (0, "")
    assert [path.name for path in Path("outputs").glob("[!.]*/*")] == ["samples.png"] * 2
