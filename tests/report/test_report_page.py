import html
import json
import os
import re
import shutil
import subprocess

import pytest
from report_samples import AWKWARD_NAMES, report, save_awkward_runs, save_run

from mmcl_bench.results.record import Findings

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")

FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]  # fmt: skip
HELPERS = """
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((element) => element.textContent);
const click = (selector, text) => all(selector).find((element) => element.textContent === text).click();
"""


def in_browser(root, script):
    """Reports on `root`, opens the page, and gives what `script` returns."""
    report(root)
    probe = f"<script>{{{HELPERS} document.body.textContent = JSON.stringify((() => {{{script}}})());}}</script>"
    page = root / "probe.html"
    page.write_text((root / "report/index.html").read_text() + probe)
    command = ["chromium", *FLAGS, f"--user-data-dir={root / 'profile'}", "--dump-dom", page.as_uri()]
    dom = subprocess.run(command, check=True, capture_output=True, text=True, timeout=120).stdout
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))


def test_sorting_is_numeric_with_undefined_last(tmp_path):
    for method, accuracy in {"a": 0.09, "b": None, "c": 1.0, "d": 0.2}.items():
        save_run(tmp_path / method, method, accuracy=accuracy)
    script = """return ["Accuracy", "Accuracy", "Method", "Method"].map((heading) => {
        click("th button", heading);
        return texts(".scores tbody th").join("");
    });"""
    assert in_browser(tmp_path, script) == ["cdab", "adcb", "abcd", "dcba"]


def test_charts_show_the_mean_of_the_ticked_rows(tmp_path):
    save_run(tmp_path / "a", "er", 0, matrix=[[0.9, None], [0.2, 0.6]], task_names=["cats", "dogs"])
    save_run(tmp_path / "b", "er", 1, matrix=[[0.7, None], [0.4, 0.8]], task_names=["cats", "dogs"], seconds=30)
    save_run(tmp_path / "c", "finetune", task_names=["cats", "dogs"])
    script = """const before = texts(".heat-maps figcaption");
        click("label", "finetune");
        return [before, texts(".heat-maps title"), texts(".charts .plots path title")];"""
    assert in_browser(tmp_path, script) == [
        ["er", "finetune"],
        ["After cats, on cats: 80%", "After dogs, on cats: 30%", "After dogs, on dogs: 70%"],
        ["er: 80%", "er: 50%", "er: 50% at 20", "er: 50% at 0"],
    ]


def test_names_stay_text_and_nothing_is_fetched(tmp_path):
    save_awkward_runs(tmp_path)
    script = """return {
        rows: texts(".scores tbody th"), legend: texts(".charts .legend span"), cell: texts(".heat-maps title")[1],
        injected: all("main script, i").length, links: all("[src], [href]:not([href^='data:'])").length,
    };"""
    page = in_browser(tmp_path, script)
    assert sorted(page["rows"]) == sorted(AWKWARD_NAMES)
    assert sorted(page["legend"]) == sorted(AWKWARD_NAMES[:8])
    assert (page["cell"], page["injected"], page["links"]) == ("After <script>, on a_b%: 10%", 0, 0)


def test_each_challenge_has_a_panel_whose_charts_follow_the_ticked_rows(tmp_path):
    for seed, turn in enumerate([10, 30]):
        alignment = [{"rotation/<i>": angle} for angle in (0, turn, 2 * turn)]
        save_run(tmp_path / f"{seed}", "er", seed, diagnostics=Findings(alignment=alignment))
    save_run(tmp_path / "c", "finetune")
    script = """const turns = () => texts(".panel:nth-of-type(2) .plots path title");
        const before = turns(), captions = texts(".panel figcaption");
        click("label", "er");
        return [texts(".panel h3"), captions, before, turns()];"""
    assert in_browser(tmp_path, script) == [
        ["Modality imbalance", "Modality interaction", "Compute cost", "Loss of zero-shot ability"],
        ["Rotation, <i>", "Transfer − untrained"],
        ["er: 0", "er: 20", "er: 40"],
        [],
    ]
