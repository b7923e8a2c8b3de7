import shutil
from pathlib import Path

import pytest

from mmcl_bench import api
from mmcl_bench.audit.setup import audit_settings
from mmcl_bench.audit.verdicts import audit

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples" / "my_plugins"


@pytest.fixture
def own_method(tmp_path):
    """A plug-in whose module name no other test uses."""
    name, folder = f"own_{tmp_path.name.lower()}", tmp_path / "my plug-ins"
    (folder / "method").mkdir(parents=True)
    (folder / "method" / "own.yaml").write_text(f"_target_: {name}.Own\n")
    (folder / f"{name}_weight.py").write_text("WEIGHT = 1\n")
    (folder / f"{name}.py").write_text(
        f"from mmcl_bench.api import Method\nfrom {name}_weight import WEIGHT\n"
        "class Own(Method):\n    def loss(self, step, loss): return loss + 1 * WEIGHT * step.output.square().mean()\n"
    )
    return folder / f"{name}.py"


def test_the_docs_show_the_example_files_as_they_are():
    page = (ROOT / "docs" / "extending.md").read_text()
    for path in [*EXAMPLES.glob("*.py"), *EXAMPLES.glob("*/*.yaml")]:
        assert path.read_text() in page, path


def test_the_example_method_beats_finetuning_and_passes_the_audit(run):
    der = run("method=der", "train.epochs=8", "train.batch_size=4", config_dir=EXAMPLES)
    assert (
        der.metrics["average_accuracy"] > run("train.epochs=8", "train.batch_size=4").metrics["average_accuracy"] + 0.1
    )
    verdicts = list(audit(audit_settings(["method=der"], EXAMPLES)))
    assert [verdict.outcome for verdict in verdicts] == ["passed"] * 7 + ["not applicable"], verdicts
    assert len(api.load_model(der.run_dir, EXAMPLES).methods[0].memory) == 240


def test_the_example_data_set_and_backbone(run):
    wine = run("dataset=wine", "method=joint", "train.epochs=100", config_dir=EXAMPLES)
    assert wine.tasks[0].modalities == ["chemistry"] and wine.metrics["average_accuracy"] > 0.8
    linear = run("backbone=linear", "dataset.modalities=[image]", config_dir=EXAMPLES)
    assert linear.cost.total_parameters == 65 * 64 + 65 * 10


@pytest.mark.parametrize("edited", ["", "_weight"], ids=["itself", "import"])
def test_editing_a_plug_in_gives_a_new_run(run, own_method, edited):
    first = run("method=own", config_dir=own_method.parent)
    own_method.with_name("unrelated.py").write_text("")
    assert run("method=own", config_dir=own_method.parent).id == first.id
    source = own_method.with_stem(own_method.stem + edited)
    source.write_text(source.read_text().replace("1 *", "9 *").replace("= 1", "= 9"))
    second = run("method=own", config_dir=own_method.parent)
    assert second.run_dir != first.run_dir and second.weights_sha256 != first.weights_sha256


def test_an_installed_package_adds_choices(run, own_method, tmp_path, monkeypatch):
    as_folder, site = run("method=own", config_dir=own_method.parent), tmp_path / "site"
    package = Path(shutil.copytree(own_method.parent, site / "lab_methods"))
    (package / "__init__.py").write_text("")
    (package / "method" / "own.yaml").write_text(f"_target_: lab_methods.{own_method.stem}.Own\n")
    (package / own_method.name).write_text(own_method.read_text().replace("from own_", "from .own_"))
    (site / "lab_methods-1.dist-info").mkdir()
    (site / "lab_methods-1.dist-info" / "METADATA").write_text("Name: lab-methods\nVersion: 1\n")
    (site / "lab_methods-1.dist-info" / "entry_points.txt").write_text("[mmcl_bench.plugins]\nlab = lab_methods\n")
    monkeypatch.syspath_prepend(site)
    assert run("method=own").weights_sha256 == as_folder.weights_sha256


def test_a_file_named_like_a_built_in_is_refused(run, own_method):
    (own_method.parent / "method" / "own.yaml").rename(own_method.parent / "method" / "ewc.yaml")
    with pytest.raises(api.UserError, match="same name"):
        run("method=ewc", config_dir=own_method.parent)


@pytest.mark.parametrize(
    ("declaration", "overrides", "message"),
    [
        (
            "needs = Needs(task_id=True)",
            [],
            "needs the task id at test, which rules out scenario=cil. Use scenario=.*til",
        ),
        ("needs = Needs(modalities=2)", ["dataset.modalities=[text]"], "needs 2 modalities"),
        ("needs = Needs(frozen_backbone=True)", [], "backbone.frozen=true"),
        ("pass", ["trainer.devices=2"], "cannot run on several devices"),
    ],
)
def test_unmet_needs_are_refused_before_data_loads(run, own_method, declaration, overrides, message):
    own_method.write_text(f"from mmcl_bench.api import Method, Needs\nclass Own(Method):\n    {declaration}\n")
    with pytest.raises(api.UserError, match=message):
        run("method=own", "dataset=mnist", "dataset.path=nowhere", *overrides, config_dir=own_method.parent)
