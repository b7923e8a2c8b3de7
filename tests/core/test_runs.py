import json

import numpy as np
import pytest
import torch
from built_in import FROM_SCRATCH, briefly
from sklearn.datasets import load_digits

from mmcl_bench import api
from mmcl_bench.config.choices import choices
from mmcl_bench.config.compose import compose
from mmcl_bench.training import plan as planning
from mmcl_bench.training.compatibility import IncompatibleError


@pytest.mark.parametrize("scenario", choices("scenario"))
@pytest.mark.parametrize("method", FROM_SCRATCH)
def test_every_pair_runs_or_is_refused_before_data_loads(run, monkeypatch, method, scenario):
    pair = [*briefly(method), f"scenario={scenario}"]
    try:
        planning.Parts.of(compose(pair))
    except IncompatibleError:
        monkeypatch.delattr(planning, "load_datasets")
        with pytest.raises(IncompatibleError, match=r"Use \w"):
            run(*pair)
    else:
        record = run(*pair, "train.epochs=1", "scenario.tasks=null", "scenario.limit=4")
        assert record.status == "finished"
        assert np.isfinite(np.diag(np.array(record.matrix, float))).all()


def test_replay_remembers_what_finetuning_forgets(run):
    finetune, er = (run(f"method={method}", "train.epochs=8").metrics for method in ("finetune", "er"))
    assert finetune["forgetting"] > 0.8
    assert er["average_accuracy"] > 0.8


def test_the_record_has_the_documented_fields(run):
    record = json.loads((run("method=ewc").run_dir / "results.json").read_text())
    assert (record["format_version"], record["status"], record["config"]["method"]["name"]) == (2, "finished", "ewc")
    assert [(task["train_size"], task["test_size"]) for task in record["tasks"]] == [(96, 24), (72, 18), (72, 18)]
    assert record["metrics"] == api.compute_metrics(record["matrix"], record["baseline"], [24, 18, 18])
    assert record["metrics_by_task"][0]["average_accuracy"] == record["matrix"][0][0]
    cost = record["cost"]
    assert cost["steps"] == 2 * (6 + 5 + 5)
    assert cost["kept_bytes"] == 2 * 4 * cost["trainable_parameters"]  # a Fisher and an anchor in float32
    assert record["provenance"]["threads"] == torch.get_num_threads()


def test_flops_match_a_hand_count(run):
    dense = ["dataset.modalities=[image]", "backbone.image.hidden=[1000]", "train.batch_size=70"]
    forward = 2 * (64 * 1000 + 1000 * 10)
    step = 2 * forward + 2 * 1000 * 10  # the first layer needs no gradient for its input
    assert run(*dense).cost.flops == 2 * 240 * step
    assert run(*dense, "method=lwf", "train.augment=[flip]").cost.flops == 2 * (240 * step + 144 * forward)
    assert run(*dense, "method=lwf").cost.flops == 2 * 240 * step + 144 * forward  # the teacher sees each sample once


@pytest.mark.parametrize("scenario", ["scenario=cil", "scenario.blur=0.3", "scenario=til", "eval.candidates=all"])
def test_a_model_that_never_changes_has_no_forward_transfer(run, scenario):
    assert run(scenario, "optimizer.lr=0").metrics["fwt"] == 0


@pytest.mark.parametrize("overrides", ["scenario=cil", "scenario=til", "eval.candidates=all"])
def test_cells_equal_a_naive_count_among_the_right_candidates(run, small, overrides):
    record = run(overrides, "method=er", "scenario.tasks=5", "train.steps=3", "train.epochs=null")
    model = api.load_model(record.run_dir).model
    stream = planning.make_plan(compose([*small, overrides, "scenario.tasks=5"])).stream
    table, tasks = stream.test[0].table, stream.outline.tasks
    for task, rows, cell in zip(tasks, (part.rows for part in stream.test), record.matrix[-1], strict=True):
        candidates, hits = task.classes if "til" in overrides else range(10), 0
        for row in rows:
            inputs = {name: model.prepare(name, c.values[c.index[[row]]]) for name, c in table.columns.items()}
            logits = model(api.Batch({name: torch.from_numpy(x) for name, x in inputs.items()}))[0]
            hits += max(candidates, key=lambda label: logits[label]) == table.labels[row]
        assert cell == hits / len(rows)


def test_loaded_model_is_the_trained_one_and_predicts_from_raw_items(run):
    record = run("method=joint", "dataset.modalities=[image]", "train.epochs=15")
    trained, digits = api.load_model(record.run_dir), load_digits()
    assert trained._learner.weights_sha256() == record.weights_sha256 == api.load_record(record.run_dir).weights_sha256
    answers = trained.predict(image=(digits.images * 255 / 16).round().astype(np.uint8))
    assert np.mean(np.array(answers) == digits.target.astype(str)) > 0.85


def test_a_record_cannot_make_load_model_run_other_code(run):
    path = next(run().run_dir.glob("checkpoints/*.pt"))
    checkpoint = torch.load(path, weights_only=True)
    checkpoint["record"] = checkpoint["record"].replace("mmcl_bench.methods.baselines.Finetune", "os.abort")
    torch.save(checkpoint, path)
    with pytest.raises(api.UserError, match=r"os\.abort"):
        api.load_model(path.parents[1])


@pytest.mark.parametrize("fusion", ["concat", "gated", "attention"])
@pytest.mark.parametrize("backbone", ["cnn", "resnet32"])
def test_backbones_and_fusions_learn(run, backbone, fusion):
    record = run(
        f"backbone={backbone}", f"backbone.fusion={fusion}", "scenario.tasks=5", "scenario.limit=1", "train.epochs=12"
    )
    assert record.matrix[0][0] > 0.8


def test_methods_are_paired(run):
    finetune, lwf = run(), run("method=lwf")
    assert (finetune.baseline, finetune.matrix[0], finetune.tasks) == (lwf.baseline, lwf.matrix[0], lwf.tasks)


def test_keeping_optimizer_state_between_tasks_counts_every_step(run):
    def steps_counted(record):
        checkpoint = torch.load(next(record.run_dir.glob("checkpoints/*.pt")), weights_only=True)
        return checkpoint["optimizers"]["model"]["model.classifier.bias"]["step"]

    assert steps_counted(run("train.reset_optimizer=false")) == 32
    assert steps_counted(run()) == 10


def test_divergence_stops_the_run_and_keeps_finished_tasks(run, tmp_path):
    with pytest.raises(api.UserError, match="NaN or infinite in task 2"):
        run("method=ewc", "method.strength=1e30", "optimizer=sgd", "run_dir=run", "checkpoint.every_seconds=0")
    record = api.load_record("run")
    assert (record.status, len(record.matrix)) == ("failed", 1)
    assert api.load_model("run")._learner.weights_sha256() == record.weights_sha256


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("overrides", "classes", "test_size"),
    [
        ("dataset=mnist", 10, 10),
        ("dataset=cifar10", 10, 10),
        ("dataset=cifar100 scenario.tasks=2", 100, 100),
        ("dataset=tiny_imagenet backbone=cnn", 10, 10),
        ("dataset=av_digits scenario=dil scenario.tasks=null", 10, 60),
    ],
)
def test_real_data_sets_run(run, data_root, overrides, classes, test_size):
    record = run(
        *overrides.split(),
        f"data_root={data_root}",
        "dataset.max_per_class=1",
        "dataset.max_test_per_class=1",
        "train.epochs=1",
    )
    assert len({name for task in record.tasks for name in task.classes}) == classes
    assert sum(task.test_size for task in record.tasks) == test_size
