"""The protocol alone decides which runs share a table. Recipes decide rows."""

import json
import shutil
from pathlib import Path

import pytest
from report_samples import read_csv, render_all_formats, save_run, summary

from mmcl_bench.results.protocol import is_protocol_key
from mmcl_bench.results.record import Cost

STEM = "digits · cil · mlp"


def test_keys_are_classified():
    protocol = "dataset.image_size scenario.tasks missing.test.audio eval.candidates backbone.image.hidden"
    protocol += " backbone.pretrained backbone.fusion method.memory_size addon.memory_size"
    recipe = "backbone.frozen backbone.lora_rank backbone.image.train_blocks backbone.train_text optimizer.lr"
    recipe += " train.epochs train.candidates train.augment trainer.precision method.strength eval.batch_size seed"
    assert [key for key in (*protocol.split(), *recipe.split()) if is_protocol_key(key)] == protocol.split()


def test_recipes_share_a_table_and_differences_appear_in_every_format(tmp_path, capsys):
    def save_method(method, frozen=False, lora_rank=8, **settings):
        backbone = {"name": "mlp", "frozen": frozen, "lora_rank": lora_rank, "image": {"lora_rank": lora_rank}}
        save_run(tmp_path / method, method, settings={"backbone": backbone, **settings})

    save_method("finetune")
    save_method("er", **{"method.memory_size": 50})
    save_method("ncm", frozen=True)
    save_method("l2p", lora_rank=0, optimizer={"name": "adam", "_target_": "Adam", "lr": 0.1, "eps": 1})
    for name, text in render_all_formats(tmp_path, capsys).items():
        assert "backbone.frozen=true" in text and "optimizer=adam" in text, name
    markdown = (tmp_path / "report/report.md").read_text().replace("\\", "").partition("###")[0]
    cells = [line.strip("|").split("|") for line in markdown.splitlines() if line.startswith("|")][2:]
    assert {row[0].strip(): row[-1].strip() for row in cells} == {
        "er": "",
        "finetune": "backbone.frozen=false backbone.lora_rank=8 optimizer=sgd",
        "l2p": "backbone.lora_rank=0 optimizer=adam optimizer.eps=1",
        "ncm": "backbone.frozen=true",
    }
    assert {row["protocol"] for row in summary(tmp_path)} == {STEM}


def test_each_memory_budget_has_a_table_with_its_own_reference(tmp_path, capsys):
    for (method, size), accuracy in {
        ("er", 20): 0.3,
        ("er", 100): 0.7,
        ("derpp", 20): 0.4,
        ("derpp", 100): 0.6,
    }.items():
        save_run(tmp_path / f"{method}{size}", method, accuracy=accuracy, settings={"method.memory_size": size})
    save_run(tmp_path / "finetune", accuracy=0.2)
    rows = summary(tmp_path, "--reference", "er")
    differences = {(row["protocol"], row["label"]): row["average_accuracy_diff"] for row in rows}
    assert {key: float(value) for key, value in differences.items() if value} == pytest.approx(
        {
            (f"{STEM} memory_size=20", "derpp"): 0.1,
            (f"{STEM} memory_size=20", "finetune"): -0.1,
            (f"{STEM} memory_size=100", "derpp"): -0.1,
            (f"{STEM} memory_size=100", "finetune"): -0.5,
        }
    )
    assert "Counted 5 of 5 runs" in capsys.readouterr().out
    assert len(read_csv(tmp_path / "report/runs.csv")) == 5
    assert len(list(tmp_path.glob("report/tables/*.tex"))) == 2


def test_an_addon_memory_counts_towards_the_budget(tmp_path):
    save_run(tmp_path / "a", "er", settings={"method.memory_size": 50})
    save_run(tmp_path / "b", "ewc", settings={"addon": {"name": "er", "memory_size": 50}})
    save_run(tmp_path / "c", "er", settings={"method.memory_size": 50, "addon": {"name": "agem", "memory_size": 50}})
    assert [(row["protocol"].rpartition("=")[2], row["label"]) for row in summary(tmp_path)] == [
        ("50", "er"),
        ("50", "ewc+er"),
        ("100", "er+agem"),
    ]


def test_a_row_is_compared_with_the_reference_that_has_its_recipe(tmp_path, capsys):
    for (method, epochs), accuracy in {("er", 1): 0.3, ("er", 5): 0.7, ("lwf", 1): 0.4, ("lwf", 5): 0.5}.items():
        save_run(tmp_path / f"{method}{epochs}", method, accuracy=accuracy, settings={"train.epochs": epochs})
    rows = summary(tmp_path, "--reference", "er")[2:]
    assert [row["reference"] for row in rows] == ["er train.epochs=1", "er train.epochs=5"]
    assert [float(row["average_accuracy_diff"]) for row in rows] == pytest.approx([0.1, -0.2])
    assert "Reference" in capsys.readouterr().out


def test_weights_are_compared_by_content(tmp_path):
    for seed, (path, content_id) in enumerate([("w", "a" * 64), ("w/", "a" * 64), ("/x/w", "a" * 64), ("w", "b" * 64)]):
        settings = {"backbone.pretrained": path, "backbone.image": {"pretrained": path}}
        provenance = {"weights": {"backbone.image": content_id}}
        save_run(tmp_path / f"{seed}", seed=seed, settings=settings, provenance=provenance)
    assert [(row["protocol"], row["n"]) for row in summary(tmp_path)] == [
        (f"{STEM} backbone.image.weights=w@aaaaaaaa", "3"),
        (f"{STEM} backbone.image.weights=w@bbbbbbbb", "1"),
    ]


def test_rows_are_split_by_resolved_precision(tmp_path):
    precisions = [("auto", "32-true"), ("32-true", "32-true"), ("32-true", ""), ("auto", "bf16-mixed")]
    for seed, (configured, resolved) in enumerate(precisions):
        settings = {"trainer.precision": configured}
        save_run(tmp_path / f"{seed}", seed=seed, settings=settings, provenance={"precision": resolved})
    assert [(row["protocol"], row["label"], row["n"]) for row in summary(tmp_path)] == [
        (STEM, "finetune trainer.precision=32-true", "3"),
        (STEM, "finetune trainer.precision=bf16-mixed", "1"),
    ]


def test_filling_the_feature_cache_is_not_a_run_time(tmp_path):
    save_run(tmp_path / "a", cost=Cost(seconds={"train": 2, "feature_cache": 100}))
    assert float(summary(tmp_path)[0]["seconds"]) == 2


def test_a_format_1_run_has_a_memory_budget_and_the_new_metrics(tmp_path):
    run_dir = shutil.copytree(Path(__file__).parents[1] / "stored_runs/format_1", tmp_path / "stored")
    stored = json.loads((run_dir / "results.json").read_text())
    (row,) = summary(tmp_path)
    assert (row["label"], row["n"], row["memory_size"]) == ("er+ewc", "1", "10")
    assert float(row["learning_accuracy"]) == pytest.approx((stored["matrix"][0][0] + stored["matrix"][1][1]) / 2)
