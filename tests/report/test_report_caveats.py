"""Every output that shows a score shows its caveats."""

import pytest
from report_samples import read_csv, render_all_formats, save_run, summary

from mmcl_bench.results import summary as run_summary
from mmcl_bench.results.record import load_record
from mmcl_bench.sweeps.job import Job, Outcome
from mmcl_bench.sweeps.summary import print_job_summary

CASES = {
    "row count": ({"task_fields": [{"test_size": 1}, {"test_size": 2}]}, "Scored on 3 test rows"),
    "untested classes": ({"task_fields": [{"untested_classes": ["owl", "cat"]}]}, "no test row (2): cat, owl"),
    "overlap": ({"task_fields": [{"overlap_size": 4}]}, "4 of the test rows also occur in the training split"),
    "scorer": ({"task_fields": [{"scorer": "vqa"}, {"scorer": "exact"}]}, "generated answers in task 2: exact"),
    "note": ({"notes": ["A low score is expected."]}, "A low score is expected."),
    "collapse": ({"collapsed_tasks": [2]}, "collapsed"),
}


def render_run_outputs(run_dir, capsys):
    record = load_record(run_dir)
    settings = type("Settings", (), {"run_dir": run_dir})
    print_job_summary([Job("seed=0", settings, Outcome.from_record(record, "skipped"))], "average_accuracy")
    return {"sweep": capsys.readouterr().out, "run": run_summary.summary(record)}


@pytest.mark.parametrize(("fields", "expected"), CASES.values(), ids=range(len(CASES)))
def test_a_caveat_appears_in_every_output(tmp_path, capsys, fields, expected):
    for directory, record_fields in (("with", fields), ("without", {})):
        run_dir = save_run(tmp_path / directory / "run", **record_fields)
        outputs = render_run_outputs(run_dir, capsys) | render_all_formats(run_dir.parent, capsys)
        outputs["csv"] = outputs["csv"].partition("\n")[2]
        assert {name: expected in text for name, text in outputs.items()} == dict.fromkeys(outputs, bool(record_fields))


@pytest.mark.parametrize(
    ("fields", "score"),
    [
        ({"task_fields": [{"test_size": 30}, {"test_size": 10}]}, 0.35),  # (30 * 0.2 + 10 * 0.8) / 40
        ({"task_fields": [{"overlap_size": 4}], "metrics_without_overlap": {"average_accuracy": 0.35}}, 0.35),
    ],
    ids=["final", "overlap"],
)
def test_a_second_accuracy_appears_in_every_output(tmp_path, capsys, fields, score):
    run_dir = save_run(tmp_path / "run", matrix=[[0.9, 0.1], [0.2, 0.8]], **fields)
    outputs = render_run_outputs(run_dir, capsys) | render_all_formats(tmp_path, capsys)
    assert f",{score}," in outputs.pop("csv")
    assert [name for name, text in outputs.items() if f"{100 * score:.1f}" not in text] == []


def test_caption_scores_appear_beside_the_score(tmp_path, capsys):
    caption_scores = {"bleu_4": [[None, 0], [None, 0], [None, 0.25]], "cider": [[None, 0], [None, 0], [None, 1.75]]}
    run_dir = save_run(tmp_path / "run", caption_scores=caption_scores)
    outputs = render_all_formats(tmp_path, capsys) | {"run": run_summary.summary(load_record(run_dir))}
    assert ",1.75," in outputs.pop("csv")
    assert [name for name, text in outputs.items() if not ("CIDEr" in text and "175.0" in text)] == []


def test_equal_test_sizes_hide_final_accuracy_except_in_csv(tmp_path, capsys):
    run_dir = save_run(tmp_path / "run", matrix=[[0.9, 0.1], [0.2, 0.8]])
    assert not any("inal" in text.replace(str(tmp_path), "") for text in render_run_outputs(run_dir, capsys).values())
    (row,) = summary(tmp_path)
    assert "| Final |" not in (tmp_path / "report/report.md").read_text()
    keys = ("final_accuracy", "learning_accuracy", "mean_average_accuracy")
    assert [float(row[key]) for key in keys] == pytest.approx([0.5, 0.85, 0.7])


def test_a_note_names_its_rows(tmp_path, capsys):
    save_run(tmp_path / "a", "er")
    save_run(tmp_path / "b", "ewc", notes=["Known weakness."])
    assert "\newc: Known weakness." in render_all_formats(tmp_path, capsys)["terminal"]


def test_a_collapsed_run_is_marked_and_not_averaged(tmp_path, capsys):
    save_run(tmp_path / "a", "er", 0, 0.8)
    save_run(tmp_path / "b", "er", 1, 0.1, collapsed_tasks=[1, 2])
    save_run(tmp_path / "c", "finetune", 0, 0.1, collapsed_tasks=[1])
    assert [(row["label"], row["n"], row["average_accuracy"], row["reference"]) for row in summary(tmp_path)] == [
        ("er (1 of 2 collapsed)", "1", "0.8", "er (1 of 2 collapsed)"),
        ("finetune (collapsed)", "0", "", "er (1 of 2 collapsed)"),
    ]
    assert "collapsed to chance in tasks 1, 2; average accuracy 10.0%" in capsys.readouterr().out
    assert [line["collapsed"] for line in read_csv(tmp_path / "report/runs.csv")] == ["False", "True", "True"]
