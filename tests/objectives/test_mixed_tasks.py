import numpy as np
import pytest
import torch

from mmcl_bench import api
from mmcl_bench.audit.setup import audit_settings
from mmcl_bench.audit.verdicts import audit
from mmcl_bench.config.compose import compose
from mmcl_bench.results.identity import identity

MDTIL = ["scenario=mdtil", "scenario.tasks=null"]


def test_a_mixed_batch_gives_each_sample_its_own_tasks_loss(run, samples_of):
    learner, samples = samples_of(run(*MDTIL, "train.epochs=1"), range(5))
    objective, batch = learner.objective, samples.take(torch.randperm(len(samples)))
    mixed = objective.loss(objective.output(learner.model, batch), batch)
    for task, facts in enumerate(learner.context.outline.tasks):
        rows, part = (batch.task == task).nonzero()[:, 0], objective.parts[facts.objective]
        own = api.Batch({name: batch.inputs[name][rows] for name in facts.modalities}, fields=batch.take(rows).fields)
        torch.testing.assert_close(mixed[rows], part.loss(part.output(learner.model, own), own))


def test_the_default_stream_mixes_modalities_and_objectives_and_replay_shares_by_task(run):
    record = run(*MDTIL, "method=er", "method.memory_size=50", "train.epochs=1")
    assert [(task.modalities, task.objective, len(task.classes)) for task in record.tasks] == [
        (["image"], "classify", 10),
        (["audio", "text"], "classify", 5),
        (["image", "text"], "generate", 0),
        (["image", "text"], "retrieve", 0),
        (["image", "audio", "text"], "classify", 5),
    ]
    assert api.load_model(record.run_dir).methods[0].memory.contents.task.bincount().tolist() == [10] * 5


def test_one_data_set_is_split_by_class_and_modality(run, samples_of):
    record = run(*MDTIL, "dataset=digits", "scenario.modalities=[[audio],[image,text]]")
    batch = samples_of(record, [0, 1])[1].take(torch.tensor([0, 239]))
    assert {name: mask.tolist() for name, mask in batch.present.items()} == {
        "audio": [True, False],
        "image": [False, True],
        "text": [False, True],
    }
    assert not batch.inputs["image"][0].any()


def test_a_streams_order_is_part_of_its_identity_and_its_paths_are_not():
    def of(parts):
        return identity(compose(["dataset=stream", "scenario=til", f"++dataset.parts={parts}"]).as_json())

    assert of("[mnist,cifar10]") != of("[cifar10,mnist]")
    settings = compose(["experiment=siglip_stream", "+dataset.parts.mnist.path=elsewhere"])
    assert settings.dataset.parts["mnist"].path.name == "elsewhere"
    assert identity(settings.as_json()) == identity(compose(["experiment=siglip_stream"]).as_json())


@pytest.mark.parametrize(
    "overrides",
    [
        "method=ewc scenario=mdtil scenario.limit=5",
        "method=lwf scenario=mdtil scenario.limit=5",
        "method=er method.selection=reservoir scenario=mdtil scenario.limit=5",
        "method=agem scenario=gdil",
        "method=er method.selection=uncertainty dataset=digit_captions scenario=dil",
    ],
)
def test_the_audit_passes_on_every_objective(overrides):
    found = list(audit(audit_settings(overrides.split(), None)))
    assert [verdict.outcome for verdict in found[:7]] == ["passed"] * 7, found


def test_labelled_images_serve_gdil_by_image_domain(run):
    record = run(
        "scenario=gdil", "dataset=digits", "dataset.objective=generate", "scenario.shift=rotate", "train.epochs=8"
    )
    assert [task.name for task in record.tasks] == ["0°", "60°", "120°"]
    assert record.matrix[0][0] > max(0.4, record.baseline[0])


def test_ncm_is_the_same_in_any_task_order_and_has_no_score_for_unseen_classes(run):
    records = [
        run("method=ncm", "scenario.tasks=5", f"scenario.class_order={order}") for order in ("natural", "shuffled")
    ]
    torch.testing.assert_close(*(api.load_model(record.run_dir).methods[0].sums for record in records))
    assert records[0].metrics["average_accuracy"] == pytest.approx(records[1].metrics["average_accuracy"])
    assert (np.isnan(np.array(records[0].matrix, float)) == np.triu(np.ones((5, 5)), 1)).all()
    assert records[0].metrics["fwt"] is None


def test_zero_shots_pooled_accuracy_is_the_same_for_any_number_of_tasks(run):
    records = [run("method=zero_shot", f"scenario.tasks={tasks}") for tasks in (1, 2, 5)]
    assert [record.metrics["average_accuracy"] for record in records] == pytest.approx([records[0].baseline[0]] * 3)
