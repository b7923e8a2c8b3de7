import math

import pytest
from report_samples import read_csv, report, save_run, summary
from scipy.stats import ttest_rel


def test_mean_standard_error_and_cost(tmp_path):
    for seed, accuracy in enumerate([0.2, 0.4, 0.6]):
        save_run(tmp_path / f"{seed}", seed=seed, accuracy=accuracy, seconds=10 * (seed + 1), kept_bytes=300 * seed)
    (row,) = summary(tmp_path)
    assert float(row["average_accuracy"]) == pytest.approx(0.4)
    assert float(row["average_accuracy_se"]) == pytest.approx(0.2 / math.sqrt(3))
    assert (row["n"], float(row["seconds"]), float(row["kept_bytes"])) == ("3", 20, 300)
    assert "| finetune | 3 | 40.0 ± 11.5 |" in (tmp_path / "report/report.md").read_text()


def test_one_seed_has_no_standard_error_or_interval(tmp_path):
    save_run(tmp_path / "a", "finetune", accuracy=0.5)
    save_run(tmp_path / "b", "er", accuracy=0.75)
    er, _ = summary(tmp_path)
    assert er["average_accuracy_diff"] == "0.25"
    assert er["average_accuracy_se"] == er["average_accuracy_diff_low"] == ""


def test_null_is_never_zero(tmp_path, capsys):
    save_run(tmp_path / "a", seed=0, matrix=[[0.9, None], [0.5, 0.5]])
    assert summary(tmp_path)[0]["transfer"] == ""
    save_run(tmp_path / "b", seed=1, matrix=[[0.9, 0.3], [0.5, 0.5]])
    (row,) = summary(tmp_path)
    assert (row["n"], row["transfer"], row["transfer_n"]) == ("2", "0.3", "1")
    assert "30.0 (n=1)" in capsys.readouterr().out


def test_differences_are_paired_on_common_seeds(tmp_path):
    scores = {"finetune": {0: 0.1, 1: 0.3, 2: 0.45, 3: 0.2}, "er": {3: 0.5, 2: 0.6, 1: 0.55, 9: 1.0}}
    for method, by_seed in scores.items():
        for position, (seed, accuracy) in enumerate(by_seed.items()):
            save_run(tmp_path / f"{method}{position}", method, seed, accuracy)
    er, finetune = summary(tmp_path)
    expected = ttest_rel([0.55, 0.6, 0.5], [0.3, 0.45, 0.2]).confidence_interval()
    assert [float(er[f"average_accuracy_diff_{end}"]) for end in ("low", "high")] == pytest.approx(list(expected))
    assert (er["average_accuracy_diff_n"], finetune["average_accuracy_diff"]) == ("3", "")


def test_choice_of_reference(tmp_path):
    save_run(tmp_path / "a", "finetune", status="failed")
    for strength in (100, 20):
        save_run(tmp_path / f"ewc{strength}", "ewc", settings={"method.strength": strength})
    save_run(tmp_path / "b", "lwf")
    assert summary(tmp_path)[0]["reference"] == "ewc strength=20"
    for name in ("lwf", "ewc strength=100"):
        assert summary(tmp_path, "--reference", name)[0]["reference"] == name


@pytest.mark.parametrize("status", ["failed", "interrupted", "running"])
def test_unfinished_runs_are_shown_and_not_averaged(tmp_path, capsys, status):
    save_run(tmp_path / "a", "er", 0, 0.5)
    save_run(tmp_path / "b", "er", 1, 1.0, status=status, error="out of memory")
    save_run(tmp_path / "c", "lwf", 1, matrix=[[0.9, 0.1]], status=status)
    er, lwf = summary(tmp_path)
    assert (er["n"], er["average_accuracy"], lwf["n"], lwf["average_accuracy"]) == ("1", "0.5", "0", "")
    shown = [
        capsys.readouterr().out,
        *((tmp_path / "report" / name).read_text() for name in ("report.md", "index.html")),
    ]
    for text in shown:
        assert f"{status}, 2 of 2 tasks done: out of memory" in text
        assert "lwf: missing seed 0" in text
        assert "er: missing" not in text
    assert [run["average_accuracy"] for run in read_csv(tmp_path / "report/runs.csv")] == ["0.5", "", ""]


def test_a_report_of_failures_only(tmp_path, capsys):
    save_run(tmp_path / "a", status="failed", error="diverged")
    report(tmp_path, figures=1)
    assert "Counted 0 of 1 runs" in capsys.readouterr().out
