import math

import pytest
from report_samples import read_csv, report, save_run, summary
from scipy.stats import ttest_rel

from mmcl_bench.results.record import Findings


def alone(score):
    return Findings(modalities={"audio": [[0.1, 0.1], [0.9, 0.1], [score, score]]})


def measures(root):
    report(root)
    return {(line["label"], line["measure"]): line for line in read_csv(root / "report/challenges.csv")}


def test_a_measure_is_averaged_and_paired_over_seeds(tmp_path):
    scores = {"finetune": [0.2, 0.4, 0.6], "er": [0.5, 0.6, 0.7]}
    for method, by_seed in scores.items():
        for seed, score in enumerate(by_seed):
            save_run(tmp_path / f"{method}{seed}", method, seed, diagnostics=alone(score))
    line = measures(tmp_path)["er", "imbalance/accuracy/audio"]
    assert [float(line[key]) for key in ("mean", "se", "diff_low", "diff_high")] == pytest.approx(
        [0.6, 0.1 / math.sqrt(3), *ttest_rel(scores["er"], scores["finetune"]).confidence_interval()]
    )
    assert "| er | 60.0 ± 5.8 | 30.0 ± 5.8 |" in (tmp_path / "report/report.md").read_text()


def test_diagnostics_split_no_protocol_and_cost_no_time(tmp_path):
    save_run(tmp_path / "a", seed=0)
    save_run(tmp_path / "b", seed=1)
    switched = {"settings": {"diagnostics.modalities": True}, "diagnostics": alone(0.3)}
    save_run(tmp_path / "c-again", seed=0, **switched)
    save_run(tmp_path / "d", seed=2, **switched)
    assert [(row["n"], float(row["seconds"])) for row in summary(tmp_path)] == [("3", 10)]
    assert "| finetune | 30.0 ± 0.0 (n=2) |" in (tmp_path / "report/report.md").read_text()


def test_missing_rates_do_split_protocols(tmp_path):
    save_run(tmp_path / "a")
    save_run(tmp_path / "b", settings={"missing.test": {"audio": 0.5}})
    assert len({row["protocol"] for row in summary(tmp_path)}) == 2


def test_different_probes_of_one_name_are_not_averaged(tmp_path):
    for seed, size in enumerate([5, 5, 9]):
        settings = {"diagnostics.probes": {"<b>": {"max_per_class": size}}}
        save_run(tmp_path / f"{seed}", seed=seed, settings=settings, diagnostics=Findings(probes={"<b>": [1, 1, 0]}))
    assert sorted(line["n"] for (_, key), line in measures(tmp_path).items() if "/probe/" in key) == ["1", "2"]
    page = (tmp_path / "report/index.html").read_text()
    assert "Probe &lt;b&gt;@" in page and "<b>" not in page


def test_diagnostics_of_the_wrong_shape_are_damage(tmp_path, capsys):
    save_run(tmp_path / "good")
    save_run(tmp_path / "bad", seed=1, diagnostics=Findings(modalities={"audio": [[0.1, 0.1]]}))
    assert summary(tmp_path)[0]["n"] == "1"
    assert "the diagnostics do not match the tasks" in capsys.readouterr().out
