import html
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt
from report_samples import AWKWARD_NAMES, read_csv, report, save_awkward_runs, save_run

needs_poppler = pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    root = tmp_path_factory.mktemp("awkward")
    save_awkward_runs(root)
    save_run(root / "z", '中文\nß\x1b[31m"', settings={"eval.split": "validation"})
    report(root, figures=1)
    return root / "report"


def pdf_text(path):
    return subprocess.run(["pdftotext", "-layout", path, "-"], check=True, capture_output=True, text=True).stdout


def test_terminal(tmp_path, capsys):
    save_awkward_runs(tmp_path)
    save_run(tmp_path / "z", status="failed", error="two\nlines\x1b[2J")
    report(tmp_path)
    output = capsys.readouterr().out
    assert all(f"\n{name} " in output for name in AWKWARD_NAMES)
    assert "two lines?[2J" in output


def test_markdown(out):
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render((out / "report.md").read_text())
    for name in map(html.escape, AWKWARD_NAMES):
        assert f">{name}</td>" in page
        assert f"tasks done: {name})</li>" in page


def test_csv(out):
    for name in ("summary.csv", "runs.csv"):
        labels = {line["label"] for line in read_csv(out / name) if line["split"] == "test"}
        assert labels == {*AWKWARD_NAMES, "'=1+1"} - {"=1+1"}


def test_file_names(out):
    assert sorted(path.stem[:-9] for path in out.glob("tables/*")) == [
        "digits-cil-mlp-validation-split",
        "script-a-b-1-1-x-bold-cil-mlp",
    ]


@needs_poppler
@pytest.mark.parametrize("kind", ["accuracy", "matrices", "cost"])
def test_figures(out, kind):
    (figure,) = out.glob(f"figures/*-{kind}.pdf")
    text = pdf_text(figure)
    assert [name for name in AWKWARD_NAMES[:8] if name not in text] == []


@needs_poppler
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and booktabs")
def test_latex_compiles(out, tmp_path):
    inputs = "\n\n".join(rf"\input{{{table}}}" for table in out.glob("tables/*.tex"))
    preamble = r"\documentclass{article}\usepackage{booktabs}\pdfpagewidth=20in"
    (tmp_path / "paper.tex").write_text(rf"{preamble}\begin{{document}}{inputs}\end{{document}}")
    subprocess.run(["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True)
    text = pdf_text(tmp_path / "paper.pdf")
    # TeX's default font draws _ as a rule and ^ as an accent, so neither comes back as text.
    expected = ["<script>", "b%", "=1+1", "$x", "[bold]", "*a*|\\b&{#}", "--x", "(U+4E2D)", "not test results"]
    assert [piece for piece in expected if piece not in text] == []
