from pathlib import Path

import pytest
from built_in import CLASSIFYING

from mmcl_bench.audit.setup import audit_settings
from mmcl_bench.audit.verdicts import audit

HERE = Path(__file__).parent
MEMORY = "memory_size: 20"
FAULTS = [
    ("VotesAcrossBatch", "", 1, "when it is alone"),
    ("RereadsOldTask", "", 2, "earlier task's data"),
    ("HidesSamples", "", 2, "4 training samples are kept outside"),
    ("UpdatesBatchNorm", "", 3, "UpdatesBatchNorm.end_task changed encoders.image.layers.0.1.running_mean"),
    ("FreezesOnlyWeights", "", 3, "training changed the frozen"),
    ("CountsPredictions", "", 3, "CountsPredictions.predict changed methods.0.calls"),
    ("Unseeded", "", 4, "repeated"),
    ("StateOutsideStateDict", "", 5, "outside state_dict"),
    ("DetachedPenalty", "", 6, "no effect"),
    ("IgnoresStrength", "strength: 1", 6, "at strength 0"),
    ("OneOfEachClassAtLeast", MEMORY, 7, "6 samples with a capacity of 1"),
    ("StoresAugmented", MEMORY, 7, "are augmented"),
    ("MisalignsModalities", MEMORY, 7, "another sample's modality"),
    ("ReplaysUnaugmented", MEMORY, 7, "without augmenting"),
    ("UnreportedState", "", 7, "but 0 are reported"),
    ("MasksGradients", "", 8, "task 1's outputs change while task 2"),
]


def plug_in(folder, name, options=""):
    (folder / "method").mkdir()
    (folder / "faulty_methods.py").symlink_to(HERE / "faulty_methods.py")
    (folder / "method" / "mine.yaml").write_text(f"_target_: faulty_methods.{name}\n{options}")
    return folder


def verdicts(*overrides, config_dir=None):
    return list(audit(audit_settings(overrides, config_dir)))


def failures(found):
    return {verdict.number: verdict.detail for verdict in found if verdict.outcome == "failed"}


@pytest.mark.parametrize(("name", "options", "invariant", "evidence"), FAULTS, ids=[fault[0] for fault in FAULTS])
def test_names_exactly_the_fault(tmp_path, name, options, invariant, evidence):
    found = failures(verdicts("method=mine", config_dir=plug_in(tmp_path, name, options)))
    assert list(found) == [invariant]
    assert evidence in found[invariant]


@pytest.mark.parametrize(
    ("name", "passed"), [("ModelForEachTask", {1, 2, 3, 4, 5, 6, 7, 8}), ("Adversarial", {1, 2, 3, 4, 5, 6, 7})]
)
def test_growth_and_phases_pass(tmp_path, name, passed):
    found = verdicts("method=mine", config_dir=plug_in(tmp_path, name))
    assert {verdict.number for verdict in found if verdict.outcome == "passed"} == passed, found


@pytest.mark.parametrize("method", CLASSIFYING)
def test_every_built_in_method(method):
    found = verdicts(f"method={method}")
    assert not failures(found)
    assert [verdict.outcome for verdict in found[:5]] == ["passed"] * 5


@pytest.mark.parametrize(
    "overrides",
    [
        "method=er method.selection=reservoir scenario=til +method@addon=ewc addon.online=true",
        "method=er method.selection=herding method.mixing=union scenario=dil scenario.shift=permute",
        "method=lwf +method@addon=agem addon.selection=uncertainty scenario.blur=0.2 backbone.fusion=attention",
        "method=dgr method.generator=gan scenario=til",
        "method=derpp +method@addon=si scenario=gdil",
        "method=packnet scenario=mdtil",
    ],
)
def test_options_and_add_ons(overrides):
    assert not failures(verdicts(*overrides.split()))


def test_command_exits_1_and_names_the_invariant(tmp_path, command):
    result = command("mmcl-audit", "--config-dir", plug_in(tmp_path, "VotesAcrossBatch"), "method=mine")
    assert result.returncode == 1
    assert result.stdout.splitlines()[-1] == "Broken: 1. A prediction depends on its own sample only"
    assert not (tmp_path / "outputs").exists()
