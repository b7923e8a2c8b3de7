import os
import subprocess
import sys

import pytest
from report_samples import report, save_run


def refusal(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        report(*arguments)
    assert stop.value.code == 1
    return capsys.readouterr().err


def test_bad_input_gets_a_short_message(tmp_path, capsys):
    assert refusal(capsys, tmp_path / "absent").startswith(f"error: {tmp_path / 'absent'} is not a folder")
    assert refusal(capsys, tmp_path).startswith("error: No readable results.json")
    assert not list(tmp_path.iterdir())
    run = save_run(tmp_path / "a")
    assert "one of: finetune" in refusal(capsys, tmp_path, "--reference", "ewc")
    assert str(run / "results.json") in refusal(capsys, tmp_path, "--out", run / "results.json")


def test_foreign_and_edited_files_are_never_replaced(tmp_path, capsys):
    save_run(tmp_path / "a")
    out = tmp_path / "site"
    out.mkdir()
    (out / "report.md").write_text("mine")
    assert "report.md" in refusal(capsys, tmp_path, "--out", out)
    assert [path.name for path in out.iterdir()] == ["report.md"]

    (out / "report.md").rename(out / "notes.md")
    report(tmp_path, "--out", out)
    (table,) = out.glob("tables/*.tex")
    table.write_text("edited")
    assert table.name in refusal(capsys, tmp_path, "--out", out)
    assert ((out / "notes.md").read_text(), table.read_text()) == ("mine", "edited")


def test_a_new_report_keeps_file_names_and_removes_stale_files(tmp_path):
    save_run(tmp_path / "a")
    report(tmp_path)
    (table,) = tmp_path.glob("report/tables/*")
    other = save_run(tmp_path / "b", settings={"scenario.limit": 2})
    report(tmp_path)
    assert table.exists()
    assert len(list(table.parent.iterdir())) == 2
    (other / "results.json").unlink()
    report(tmp_path)
    assert list(table.parent.iterdir()) == [table]


def test_figure_files_go_to_the_largest_protocols(tmp_path, capsys):
    save_run(tmp_path / "a")
    for seed in (0, 1):
        save_run(tmp_path / f"b{seed}", seed=seed, matrix=[[None]], settings={"dataset.name": "mnist"})
    report(tmp_path, figures=1)
    files = list(tmp_path.glob("report/figures/*"))
    assert sorted(path.read_bytes()[:4] for path in files) == [b"%PDF"] * 3 + [b"\x89PNG"] * 3
    assert all(path.name.startswith("mnist-cil-mlp-") for path in files)
    assert "--figures 2 draws them all" in capsys.readouterr().out


def test_needs_neither_torch_nor_wandb_nor_a_unicode_terminal(tmp_path):
    save_run(tmp_path / "a")
    script = "import sys; sys.modules.update(torch=None, wandb=None); from mmcl_bench.cli.report import main; main()"
    subprocess.run(
        [sys.executable, "-c", script, tmp_path], check=True, env={**os.environ, "PYTHONIOENCODING": "ascii"}
    )
    assert len(list(tmp_path.glob("report/figures/*"))) == 6
