"""Which edits and settings start a new run, and which continue a stored one."""

import ast
import json
import shutil
import signal
import sys
import warnings
from pathlib import Path

import pytest
import torch

from mmcl_bench import api
from mmcl_bench.config import sources
from mmcl_bench.config.compose import compose
from mmcl_bench.config.source_digest import strip_documentation
from mmcl_bench.training import run_matching
from mmcl_bench.training.loop import TaskCallback
from mmcl_bench.training.plan import make_plan
from mmcl_bench.training.run import execute

TINY = ["dataset.modalities=[image]", "backbone.image.hidden=[8]"]


def dump_without_docstrings(source):
    tree = ast.parse(source)
    for node in ast.walk(tree):
        for name in ("body", "orelse", "finalbody"):
            if isinstance(body := getattr(node, name, None), list):
                body[:] = [
                    statement
                    for statement in body
                    if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant))
                ]
    return ast.dump(tree)


def restore_empty_bodies(source):
    """Insert `...` where a removed docstring was a block's only statement."""
    lines = source.splitlines()
    while True:
        try:
            return ast.unparse(ast.parse("\n".join(lines)))
        except IndentationError as error:
            header = int(error.msg.rpartition(" ")[2]) - 1
            end = next(index for index in range(header, len(lines)) if lines[index].endswith(":"))
            lines[end] += " ..."


def test_stripping_keeps_the_syntax_tree_of_every_package_file():
    for path in sources.PACKAGE.rglob("*.py"):
        source = path.read_text()
        stripped = restore_empty_bodies(strip_documentation(source))
        assert dump_without_docstrings(stripped) == dump_without_docstrings(source), path


def test_stripping_removes_comments_docstrings_and_blank_lines():
    documented = '"""Module."""\n\n# it\'s a comment\ndef f(x):  # "why"\n'
    documented += '    r"""Doc\n\n    # string."""  # more\n\n    return x\n'
    assert strip_documentation(documented) == "def f(x):\n    return x\n"


@pytest.mark.parametrize(
    "template",
    [
        'x = "# VALUE"',
        'x = f"{d["#"] + VALUE}"',
        "x = rf'{d['#']} \\d VALUE'",
        'x = {\n    "a":\n    """VALUE"""\n}',
        'x = \\\n    "VALUE"',
        'x = """\n# VALUE\n"""',
        '"VALUE".join(x)',
        'x = ("(", ")")\ny = [  # )\n    "VALUE"\n]',
    ],
)
def test_stripping_keeps_strings_that_resemble_documentation(template):
    assert "VALUE" in strip_documentation(template)


@pytest.mark.parametrize(
    ("file", "addition", "is_decisive"),
    [
        ("methods/replay/er.py", "# a comment\n", False),
        ("data/batch.py", '"""A docstring."""\n', False),
        ("results/report/latex.py", "X = 1\n", False),
        ("cli/run.py", "X = 1\n", False),
        ("tracking/base.py", "X = 1\n", False),
        ("methods/replay/er.py", "X = 1\n", True),
        ("training/new_file.py", "X = 1\n", True),
    ],
)
def test_package_digest_covers_only_decisive_code(monkeypatch, file, addition, is_decisive):
    expected = sources.package_digest()
    copy = shutil.copytree(sources.PACKAGE, Path("copy").absolute(), ignore=shutil.ignore_patterns("__pycache__"))
    with (copy / file).open("a") as stream:
        stream.write(addition)
    monkeypatch.setattr(sources, "PACKAGE", copy)
    assert (sources.package_digest.__wrapped__() != expected) == is_decisive


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def write_method(prelude, weight, module="mine"):
    source = f"import importlib, runpy, sys\n{prelude}" if "importlib" in prelude + weight else prelude
    write_files(
        {
            "plugins/method/mine.yaml": f"_target_: {module}.Mine\n",
            f"plugins/{module.replace('.', '/')}.py": f"{source}\nfrom mmcl_bench.api import Method\n"
            f"class Mine(Method):\n    def loss(self, step, loss):\n        return loss * {weight}\n",
        }
    )


# The plug-in's module, its first lines, the expression that reads the helper, and the helper's path.
LAYOUTS = {
    "package": ("lab.mine", "from helper import K", "K", "plugins/helper.py"),
    "relative": ("lab.mine", "from .parts.helper import K", "K", "plugins/lab/parts/helper.py"),
    "namespace": ("mine", "from utilities.helper import K", "K", "plugins/utilities/helper.py"),
    "path": ("mine", "import sys; sys.path.append('{cwd}/common'); from far import K", "K", "common/far.py"),
    "by_name": ("mine", "", "importlib.import_module('helper').K", "plugins/helper.py"),
    "computed_name": ("mine", "", "importlib.import_module('hel' + 'per').K", "plugins/helper.py"),
    "by_path": ("mine", "import runpy", "runpy.run_path('{cwd}/common/script.py')['K']", "common/script.py"),
}


@pytest.fixture
def isolated_imports(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sources, "_used_files", {})
    yield
    for name in list(sys.modules):
        if name.partition(".")[0] in ("mine", "lab", "helper", "utilities", "far"):
            del sys.modules[name]


def simulate_new_process():
    sources._unload_modules(set().union(*sources._used_files.values()))
    sources._used_files.clear()


@pytest.mark.parametrize("is_new_process", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_editing_a_helper_starts_a_new_run(run, isolated_imports, layout, is_new_process):
    module, prelude, weight, helper = (text.format(cwd=Path.cwd()) for text in LAYOUTS[layout])
    write_method(prelude, weight, module)

    def run_with_helper(text):
        write_files({helper: text})
        if is_new_process:
            simulate_new_process()
        return run("method=mine", *TINY, config_dir="plugins")

    first = run_with_helper("K = 0.0\n")
    assert run_with_helper('"""Documented."""\nK = 0.0  # zero\n').id == first.id
    edited = run_with_helper("K = 1.0\n")
    assert edited.run_dir != first.run_dir and edited.provenance.code != first.provenance.code
    assert first.weights_sha256 != edited.weights_sha256 == run(*TINY).weights_sha256
    with pytest.warns(UserWarning, match=f"{Path(helper).name} changed after"):
        api.load_model(first.run_dir, "plugins")
    assert run_with_helper("K = 0.0\n").id == first.id


def test_a_moved_plug_in_directory_keeps_its_runs(run, isolated_imports):
    write_method("from helper import K", "K")
    write_files({"plugins/helper.py": "K = 1.0\n"})
    first = run("method=mine", *TINY, config_dir="plugins")
    Path("plugins").rename("moved")
    assert run("method=mine", *TINY, config_dir="moved").id == first.id
    with warnings.catch_warnings(action="error", category=UserWarning):
        api.load_model(first.run_dir, "moved")


def test_two_directories_with_the_same_module_names_run_their_own_code(run, isolated_imports):
    write_method("from helper import K", "K")
    write_files({"plugins/helper.py": "K = 0.0\n"})
    shutil.copytree("plugins", "other")
    write_files({"other/helper.py": "K = 1.0\n"})
    first, second = (run("method=mine", *TINY, config_dir=directory) for directory in ("plugins", "other"))
    assert first.weights_sha256 != second.weights_sha256 == run(*TINY).weights_sha256


class InterruptSecondTask(TaskCallback):
    def on_train_batch_start(self, trainer, learner, *_):
        if learner.position.task == 1:
            signal.raise_signal(signal.SIGUSR1)


@pytest.fixture
def interrupt(small):
    def run_until_second_task(*overrides, config_dir=None, missing_option=None):
        settings = compose([*small, *TINY, *overrides], config_dir)
        settings.trainer.pop(missing_option, None)
        plan = make_plan(settings)
        with pytest.raises(api.RunInterrupted):
            execute(plan, [InterruptSecondTask()])
        return api.load_record(plan.run_dir)

    return run_until_second_task


@pytest.mark.skipif(torch.accelerator.is_available(), reason="trainer.accelerator=auto must select the CPU")
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("eval.batch_size=512", "eval.batch_size=7"),
        ("trainer.accelerator=auto", "trainer.accelerator=cpu"),
        ("trainer.accelerator=cpu", "trainer.accelerator=auto"),
        ("trainer.precision=32-true", "trainer.precision=auto"),
        ("+extra.label=a", "+extra.label=b"),
    ],
)
@pytest.mark.parametrize("location", ["output_root=outputs", "run_dir=run"])
def test_a_setting_that_cannot_change_the_result_resumes(run, interrupt, before, after, location):
    stopped = interrupt(before, location)
    resumed = run(*TINY, after, location)
    assert (resumed.id, resumed.status) == (stopped.id, "finished")
    assert run(*TINY, after, location).id == stopped.id


def test_another_setting_starts_its_own_run_without_a_notice(run, interrupt, capsys):
    stopped = interrupt("optimizer.lr=0.1")
    assert stopped.id not in (run(*TINY, "optimizer.lr=0.2").id, run(*TINY).id)
    assert capsys.readouterr().err == ""


def follow_notice(notice):
    return notice.rpartition("add: ")[2].split()


def test_other_hardware_settings_name_the_unfinished_run(run, interrupt, capsys):
    stopped = interrupt("trainer.precision=32-true")
    assert run(*TINY, "trainer.precision=bf16-mixed").id != stopped.id
    notice = capsys.readouterr().err
    assert "trainer.precision is 32-true there and bf16-mixed here" in notice
    assert run(*TINY, "trainer.precision=bf16-mixed", *follow_notice(notice)).id == stopped.id


def test_edited_code_names_the_unfinished_run(run, interrupt, capsys, monkeypatch):
    stopped = interrupt()
    monkeypatch.setattr(sources, "package_digest", lambda: "edited")
    assert run(*TINY).id != stopped.id
    resumed = run(*TINY, *follow_notice(capsys.readouterr().err))
    assert resumed.id == stopped.id and resumed.provenance.code[0] == stopped.provenance.code[0]
    assert len(set(resumed.provenance.code)) == 2


@pytest.fixture
def upgrade(monkeypatch):
    """Simulates a release with other code and another default learning rate."""
    original_compose = api.compose

    def compose_with_new_defaults(overrides, config_dir):
        settings = original_compose(overrides, config_dir)
        if not any(override.startswith("optimizer.lr") for override in overrides):
            settings.optimizer["lr"] = 0.5
        return settings

    def apply():
        monkeypatch.setattr(sources, "package_digest", lambda: "upgraded")
        monkeypatch.setattr(run_matching, "_get_release", lambda: "99")
        monkeypatch.setattr(api, "compose", compose_with_new_defaults)

    return apply


def test_an_upgrade_resumes_with_the_stored_defaults(run, small, interrupt, upgrade):
    expected, stopped = run(*TINY, "output_root=whole"), interrupt(missing_option="strategy")
    upgrade()
    assert make_plan(compose([*small, *TINY, "optimizer.lr=0.5"])).run_dir != stopped.run_dir
    resumed = run(*TINY)
    assert (resumed.id, resumed.weights_sha256) == (stopped.id, expected.weights_sha256)
    assert run(*TINY).id == stopped.id
    assert json.loads((resumed.run_dir / "results.json").read_text())["config"]["optimizer"]["lr"] != 0.5


def test_an_upgrade_does_not_take_a_typed_value_for_a_default(run, interrupt, upgrade):
    stopped = interrupt("optimizer.lr=0.1")
    upgrade()
    assert run(*TINY).id != stopped.id


def test_an_upgrade_does_not_take_an_edited_yaml_file_for_a_default(run, interrupt, upgrade):
    write_files({"plugins/experiment/mine.yaml": "# @package _global_\ntrain: {schedule: constant}\n"})
    stopped = interrupt("experiment=mine", config_dir="plugins")
    upgrade()
    write_files({"plugins/experiment/mine.yaml": "# @package _global_\ntrain: {schedule: cosine}\n"})
    assert run(*TINY, "experiment=mine", config_dir="plugins").id != stopped.id
