"""Records for the report's tests."""

import csv
import html
import re
from itertools import zip_longest

from mmcl_bench.cli.report import main
from mmcl_bench.results.record import Cost, Provenance, Record, TaskRecord

AWKWARD_NAMES = ["<script>", "a_b%", "=1+1", "$x^$", "[bold]", "</script><i>", "*a*|\\b&{#}~", "_é--x", ":smile:"]


def save_run(
    folder, method="finetune", seed=0, accuracy=0.5, *, matrix=None, status="finished", error=None, settings=None,
    code=("c0de",), data="da7a", task_names=None, seconds=10.0, kept_bytes=0, diagnostics=None,
    provenance=None, task_fields=(), **record_fields,
):  # fmt: skip
    """Writes a run whose average accuracy is `accuracy`, unless `matrix` is given. `settings` has dotted keys."""
    config = {
        "seed": seed,
        "dataset": {"name": "digits", "path": None},
        "scenario": {"name": "cil", "tasks": 2},
        "backbone": {"name": "mlp"},
        "method": {"name": method},
        "addon": None,
        "optimizer": {"name": "sgd", "_target_": "torch.optim.SGD", "lr": 0.1},
        "train": {"epochs": 1},
        "eval": {"split": "test", "batch_size": 64},
        "run_dir": str(folder),
        "tuning": None,
    }
    for key, value in (settings or {}).items():
        group, _, option = key.partition(".")
        config[group] = {**(config.get(group) or {}), option: value} if option else value
    matrix = matrix or [[0.9, 0.1], [accuracy, accuracy]]
    names = task_names or [f"task {task + 1}" for task in range(len(matrix[0]))]
    record = Record(
        id=folder.name.encode("ascii", "replace").decode(),
        config=config,
        tasks=[
            TaskRecord(name=name, classes=[name], modalities=["image"], objective="classify", train_size=9, **fields)
            for name, overrides in zip_longest(names, task_fields, fillvalue={})
            for fields in [{"test_size": 9} | overrides]
        ],
        baseline=[0.1] * len(names),
        cost=Cost(seconds={"train": 0.75 * seconds, "evaluate": 0.25 * seconds}, kept_bytes=kept_bytes),
        provenance=Provenance(code=list(code), data=data, **(provenance or {})),
        error=error,
    )
    for row in matrix:
        record.add_row(row, "0" * 64)
    record = record.model_copy(update={"status": status, **record_fields})
    if diagnostics:
        record.diagnostics, record.cost.seconds["diagnostics"] = diagnostics, 99
    folder.mkdir(parents=True, exist_ok=True)
    record.save(folder)
    return folder


def save_awkward_runs(root):
    """Each awkward name as a method, a task, a data set, a folder and an error."""
    shared = {"settings": {"dataset.name": "../" + "".join(AWKWARD_NAMES[:5])}, "task_names": AWKWARD_NAMES[:2]}
    for i, name in enumerate(AWKWARD_NAMES):
        save_run(root / f"{i}", name, accuracy=0.9 - i / 20, **shared)
        save_run(root / f"{i}-{name}", name, seed=1, status="failed", error=name, **shared)


def report(*arguments, figures=0):
    main([*map(str, arguments), "--figures", str(figures)])


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def summary(root, *arguments):
    """Reports on `root`, and gives the lines of summary.csv."""
    report(root, *arguments)
    return read_csv(root / "report" / "summary.csv")


def render_all_formats(root, capsys, *arguments):
    """Report on `root`, and return each format's visible text without its escapes."""
    report(root, *arguments)
    directory = root / "report"
    latex = [line for path in directory.glob("tables/*.tex") for line in path.read_text().splitlines()]
    page = (directory / "index.html").read_text()
    return {
        "terminal": capsys.readouterr().out,
        "html": html.unescape(re.sub(r"<[^>]*>", " ", page[page.index("<main>") : page.index("</main>")])),
        "markdown": (directory / "report.md").read_text().replace("\\", ""),
        "latex": "\n".join(line.replace("\\", "").replace("{}", "") for line in latex if not line.startswith("%")),
        "csv": (directory / "summary.csv").read_text(),
    }
