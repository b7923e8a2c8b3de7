import subprocess
import sys
from io import BytesIO, TextIOWrapper

import pytest

from mmcl_bench import api
from mmcl_bench.config.choices import GROUPS, choices
from mmcl_bench.config.compose import compose


def test_the_main_job_prints_its_result_and_a_repeat_skips_it(command, tmp_path):
    first, again = (command("mmcl-run", "method=ewc", "scenario=cil", "train.epochs=3") for _ in range(2))
    assert (first.returncode, first.stderr) == (0, "")
    [run_dir] = (tmp_path / "outputs").iterdir()
    for text in ("Task 5/5", "Average accuracy", "Zero-shot transfer", "expected in CIL", str(run_dir)):
        assert text in first.stdout
    assert "\x1b" not in first.stdout and "logger failed" not in first.stdout
    assert "already finished" in again.stdout and "Task 1/5" not in again.stdout
    assert again.stdout.partition("Score")[2] == first.stdout.partition("Score")[2]
    assert [path.name for path in tmp_path.iterdir()] == ["outputs"]


def test_a_name_that_the_terminal_cannot_show_does_not_end_the_run(run, monkeypatch):
    monkeypatch.setattr(sys, "stdout", TextIOWrapper(shown := BytesIO(), "ascii", write_through=True))
    assert run("scenario=dil").status == "finished"
    assert b"Task 2/3 (60?)" in shown.getvalue()


def test_help_shows_every_choice(command):
    listed = {line.split()[0] for line in command("mmcl-run", "--help").stdout.splitlines() if line.strip()}
    assert {name for group in GROUPS for name in choices(group)} <= listed


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("train.epoch=3", "Unknown key 'train.epoch'. Did you mean train.epochs?"),
        ("metod=ewc", "Did you mean method?"),
        ("method=ewcc", "Unknown method 'ewcc'. Did you mean ewc?"),
        ("train.epochs=many", "train.epochs='many'"),
    ],
)
def test_a_typo_is_one_line_and_never_loads_torch(argument, message):
    program = "import sys; sys.modules['torch'] = None; from mmcl_bench.cli.run import main; main()"
    result = subprocess.run([sys.executable, "-c", program, argument], capture_output=True, text=True)
    assert result.returncode == 1
    assert message in result.stderr and result.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("+train.epoch=3", "train.epoch is not an option"),
        ("method.memory_size=5", "method=finetune has no options."),
        ("note=first", "extra.note=VALUE"),
        ("method=ewc +method.lam=3", "method.lam is not an option"),
        ("method=ewc method.strength=-1", "method.strength=-1"),
        ("method=ewc method.strength=nan", "finite"),
        ("method=er method.selection=best", "method.selection='best'"),
        ("train.steps=5", "either train.epochs or train.steps"),
        ("seed=1,2", "Add -m"),
        ("+trainer.max_epochs=3", "train.* keys"),
        ("trainer.precision=8", "bf16-mixed"),
        ("trainer.accelerator=abacus", "abacus"),
        ("dataset.modalities=[video]", "the data has: image, audio, text"),
        ("dataset=mnist dataset.path=nowhere", "does not exist"),
        ("method=er +method@addon=joint", "both decide what is trained on"),
        ("method=ewc +method@addon=ewc", "same method"),
        ("scenario=gdil dataset=digits", "For questions, use digit_questions"),
        ("dataset=daquar", "Use scenario=gdil."),
        ("dataset=digit_captions scenario=dil trainer.devices=2", "trainer.devices=1"),
        ("scenario=gdil method=ncm", "can only classify"),
        ("logger=wandb logger.mode=maybe", "logger.mode"),
    ],
)
def test_bad_settings_are_refused_with_nothing_written(run, tmp_path, overrides, message):
    with pytest.raises(api.UserError) as refusal:
        run(*overrides.split())
    assert message in str(refusal.value)
    assert not (tmp_path / "outputs").exists()


def test_the_length_that_is_typed_wins():
    def length(*overrides):
        train = compose(overrides).train
        return train.epochs, train.steps

    assert length("experiment=split_mnist") == (None, 2000)
    assert length("experiment=split_mnist", "train.epochs=1") == (1, None)
    assert length("train.steps=7") == (None, 7)


def test_an_experiment_sets_each_methods_published_options_unless_overridden():
    strengths = [
        compose(["experiment=split_mnist", "method=ewc", f"scenario={s}"]).method["strength"]
        for s in ("til", "dil", "cil")
    ]
    assert strengths == [1e7, 1e6, 1e8]
    assert compose(["experiment=split_mnist", "method=ewc", "method.strength=3"]).method["strength"] == 3


@pytest.mark.parametrize(
    "choice", [f"{group}={name}" for group in GROUPS if group != "logger" for name in choices(group)]
)
def test_every_choice_composes_under_its_own_name(choice):
    group, name = choice.split("=")
    node = compose([choice, *["dataset.parts=[mnist,cifar10]"] * (name == "stream")]).as_json()[group]
    assert (node if group == "experiment" else node["name"]) == name
