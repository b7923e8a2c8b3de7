import csv
import itertools
import math
import os

import pytest
import torch
import torch.nn.functional as F

from mmcl_bench import api
from mmcl_bench.audit.probe import whole_tasks
from mmcl_bench.config.compose import compose
from mmcl_bench.evaluation.geometry import drift, pairing
from mmcl_bench.results.challenges import challenge_metrics
from mmcl_bench.results.record import Findings, Provenance, Record, TaskRecord
from mmcl_bench.training.callbacks.saving import Saver
from mmcl_bench.training.loop import TaskCallback
from mmcl_bench.training.plan import make_plan
from mmcl_bench.training.run import execute

OFF = [f"diagnostics.{switch}=false" for switch in ("modalities", "gradient_share", "alignment", "routing")]
HALF = "dataset.keep_classes=['0','1','2','3','4','5']"
OTHER_DIGITS = "diagnostics.probes={rest:{dataset:digits,keep_classes:['7','8','9'],max_per_class:10}}"


def test_geometry_equals_a_naive_loop():
    start, now = F.normalize(torch.randn(2, 7, 5, generator=torch.Generator().manual_seed(0)).double(), dim=2)

    def angle(a, b):
        return math.degrees(math.acos(a @ b))

    pairs = list(itertools.combinations(range(7), 2))
    assert drift(start, now) == pytest.approx(
        {
            "rotation": sum(map(angle, start, now)) / 7,
            "angle_change": sum(abs(angle(now[i], now[j]) - angle(start[i], start[j])) for i, j in pairs) / 21,
        }
    )


def test_pairing_by_hand():
    """The first two images have the same text, so either may find it; the third text is nearer to another image."""
    images, texts = torch.tensor([[1, 0], [0.8, 0.6], [-1, 0]]), torch.tensor([[1.0, 0], [1, 0], [0, 1]])
    assert pairing(images, texts, torch.tensor([0, 0, 1])) == pytest.approx(
        {"paired_cosine": 0.6, "modality_gap": math.hypot(1.2, 0.4) / 3, "recall_at_1": 5 / 6}
    )


@pytest.mark.parametrize("sides", ["[image,text]", "[image]"])
def test_rotating_both_modalities_keeps_recall_and_rotating_one_destroys_it(planted, sides):
    data = ["dataset=digit_captions", "scenario=dil", "scenario.tasks=2", "train.epochs=3"]
    _, learned, turned = planted(*data, "method=turn", f"method.sides={sides}").diagnostics.alignment
    assert learned["recall_at_1"] > 0.4
    for side in ("image", "text"):
        assert turned[f"angle_change/{side}"] == pytest.approx(learned[f"angle_change/{side}"], abs=1e-3)
        assert (turned[f"rotation/{side}"] != learned[f"rotation/{side}"]) == (side in sides)
    if "text" in sides:
        for key in ("recall_at_1", "paired_cosine", "modality_gap"):
            assert turned[key] == pytest.approx(learned[key], abs=1e-5)
    else:
        assert turned["recall_at_1"] < 0.1 and turned["paired_cosine"] < learned["paired_cosine"] - 0.3


def test_rotation_is_also_measured_from_the_previous_task(small):
    class FeatureRecorder(TaskCallback):
        def on_stream_start(self, learner):
            self.batch, self.features = whole_tasks(plan.stream, "test", learner)[0], []
            self.on_task_end(learner)

        @torch.no_grad()
        def on_task_end(self, learner):
            with learner.looking("test"):
                self.features.append(learner.model.encoder("image")(self.batch.inputs["image"]).double())

    plan, recorder = make_plan(compose(small)), FeatureRecorder()
    untrained, *trained = execute(plan, [recorder], quiet=True).diagnostics.alignment
    cosines = [F.cosine_similarity(*pair) for pair in itertools.pairwise(recorder.features)]
    expected = [cosine.acos().rad2deg().mean().item() for cosine in cosines]
    assert "rotation_from_previous/image" not in untrained
    assert [measures["rotation_from_previous/image"] for measures in trained] == pytest.approx(expected, abs=1e-3)


def test_a_modality_of_pure_noise_shows_as_such(planted):
    record = planted("scenario=til", "method=joint", "train.epochs=5")
    found = record.diagnostics.metrics
    assert found["imbalance/accuracy/signal"] == 1 and found["imbalance/forgetting/signal"] == 0
    assert found["imbalance/accuracy/noise"] == pytest.approx(0.5, abs=0.1)  # three standard errors
    assert found["imbalance/fusion_gain"] == pytest.approx(0, abs=0.01)
    assert [len(rows) for rows in record.diagnostics.modalities.values()] == [4, 4]


def test_a_modality_alone_scores_as_a_run_without_the_others_at_test(planted):
    alone, lacking = planted().diagnostics.modalities["noise"], planted("+missing.test.signal=1")
    assert alone == [lacking.baseline, *lacking.matrix]
    assert lacking.diagnostics.missing[0] == {"test": {"signal": 1}}
    assert lacking.diagnostics.metrics["imbalance/accuracy/signal"] is None


def test_single_numbers_by_hand():
    tasks = [
        TaskRecord(name="", classes=[], modalities=list(names), objective="classify", train_size=1, test_size=1)
        for names in ("ab", "a", "ab")
    ]
    modalities = {
        "a": [[0.1, 0.1, 0.1], [0.8, 0.2, 0.1], [0.5, 0.9, 0.1], [0.6, 0.5, 0.4]],
        "b": [[0.1, None, 0.1], [0.3, None, 0.1], [0.4, None, 0.1], [0.1, None, 0.7]],
    }
    record = Record(
        id="", config={}, tasks=tasks, provenance=Provenance(code=[], data=""), baseline=[0.1, 0.6, 0.8],
        matrix=[[0.9, 0.2, 0.5], [0.6, 0.9, 0.3], [0.7, 0.5, 0.9]],
        diagnostics=Findings(modalities=modalities, probes={"p": [0.9, 0.8, 0.7, 0.5]}),
    )  # fmt: skip
    assert challenge_metrics(record) == pytest.approx(
        {
            "imbalance/accuracy/a": 0.5, "imbalance/forgetting/a": 0.3,
            "imbalance/accuracy/b": 0.4, "imbalance/forgetting/b": 0.3,
            "imbalance/fusion_gain": 0.8 - 0.5,
            "zero_shot/untrained": 0.7, "zero_shot/change": 0.3 - 0.7,
            "zero_shot/probe/p": 0.5, "zero_shot/probe_change/p": -0.4,
        }
    )  # fmt: skip


def test_gradient_shares_are_those_of_the_steps_taken(small):
    """Under plain SGD, an encoder moves as far as its gradient is long."""

    class Moves(TaskCallback):
        def __init__(self):
            self.shares = {}

        def weights(self, learner):
            return [torch.nn.utils.parameters_to_vector(e.parameters()) for e in learner.model.encoders.values()]

        def on_train_batch_start(self, trainer, learner, *_):
            self.before = self.weights(learner)

        def on_train_batch_end(self, trainer, learner, *_):
            moved = torch.stack([(a - b).norm() for a, b in zip(self.weights(learner), self.before, strict=True)])
            self.shares[learner.meter.cost.steps] = (moved / moved.sum()).tolist()

    moves = Moves()
    plan = make_plan(compose([*small, "optimizer=sgd", "scenario.limit=1", "missing.train.text=1"]))
    points = execute(plan, [moves], quiet=True).diagnostics.gradient_share
    assert len(points) == 10 and points[-1].step == len(moves.shares) == 12
    for point in points:
        assert list(point.shares.values()) == pytest.approx(moves.shares[point.step], abs=1e-3)
        assert point.shares["text"] == 0


def test_flops_of_fusion_and_of_a_methods_own_pass_match_a_hand_count(planted):
    """Two encoders of 6 x 256 under a head of 512 x 6. A first layer needs no gradient for its input."""
    encoder, head, samples = 2 * 6 * 256, 2 * 512 * 6, 2 * 240
    step = 2 * 2 * encoder + 3 * head
    assert planted().cost.flops == samples * step
    modulated = planted("+method@addon=ogm_ge", "addon.until=0.5")
    assert modulated.cost.flops == samples * step + samples / 2 * 2 * (encoder + head)


@pytest.mark.skipif(not os.access("/proc/self/clear_refs", os.W_OK), reason="needs Linux")
def test_peak_memory_is_the_runs_own(planted, monkeypatch):
    planted("scenario.limit=1", "seed=2")  # a process's first run counts all that came before it
    with monkeypatch.context() as patch:
        patch.setattr(Saver, "on_task_trained", lambda *_: torch.ones(50_000_000))
        greedy = planted("scenario.limit=1").cost.peak_memory_bytes
    assert 150e6 < greedy - planted("scenario.limit=1", "seed=1").cost.peak_memory_bytes < 250e6


def test_routing_and_the_features_of_a_method_that_splits_its_batches(planted):
    probe = "diagnostics.probes={fresh:{dataset:planted,draw:1}}"
    unscaled = "backbone.features.standardize=false"  # the router reads the class from the raw values
    routed, plain = planted("method=route", probe, unscaled).diagnostics, planted(probe, unscaled).diagnostics
    assert routed.routing == [[1], [1, 0.5], [1, 0.5, 0.5]] and not plain.routing
    assert routed.metrics["routing/accuracy"] == pytest.approx(2 / 3)
    assert routed.probes == plain.probes and min(plain.probes["fresh"]) > 0.9


@pytest.mark.parametrize("method", ["pnn", "packnet", "hat"])
def test_an_isolated_tasks_features_stop_moving_once_it_is_learned(planted, method):
    _, learned, later = planted(f"method={method}", "scenario=til", "scenario.limit=2").diagnostics.alignment
    unchanged = {key: 0 for key in learned if key.startswith("rotation_from_previous/")}
    assert learned["rotation/fused"] > 1 and later == learned | unchanged


def test_a_probe_of_noise_scores_chance(planted):
    scores = planted("diagnostics.probes={p:{dataset:planted,draw:1,modalities:[noise]}}").diagnostics.probes["p"]
    assert scores == pytest.approx([1 / 6] * 4, abs=0.08)


def test_diagnostics_change_nothing_and_survive_resuming(run, small):
    class Stop(TaskCallback):
        def on_train_batch_end(self, trainer, learner, *_):
            if learner.position.step == 3:
                next(callback for callback in trainer.callbacks if isinstance(callback, Saver)).save(learner)
                raise api.RunInterrupted(0)

    common = [HALF, "backbone=cnn", "backbone.image.dropout=0.2", "method=er", "missing.train.audio=0.3"]
    plain, whole = run(*common, *OFF), run(*common, OTHER_DIGITS, "logger=csv")
    assert (whole.weights_sha256, whole.matrix, whole.cost.flops) == (
        plain.weights_sha256,
        plain.matrix,
        plain.cost.flops,
    )
    assert not any([plain.diagnostics.modalities, plain.diagnostics.alignment, plain.diagnostics.gradient_share])

    plan = make_plan(compose([*small, *common, OTHER_DIGITS, "run_dir=resumed"]))
    for _ in range(3):
        with pytest.raises(api.RunInterrupted):
            execute(plan, [Stop()], quiet=True)
    assert execute(plan, quiet=True).diagnostics == whole.diagnostics == api.load_record("resumed").diagnostics

    with (whole.run_dir / "metrics.csv").open() as file:
        latest = {row["name"]: float(row["value"]) for row in csv.DictReader(file)}
    assert {key: latest[key] for key in whole.diagnostics.metrics} == whole.diagnostics.metrics
    assert latest["gradient_share/text"] == whole.diagnostics.gradient_share[-1].shares["text"]
    assert latest["imbalance/missing/train/audio"] == whole.diagnostics.missing[-1]["train"]["audio"]


@pytest.mark.slow
def test_two_processes_find_what_one_does(planted):
    common = ["optimizer=sgd", "+method@addon=ogm_ge", "+missing.train.noise=0.3", "scenario.limit=2"]
    common += ["diagnostics.probes={fresh:{dataset:planted,draw:1}}", "trainer.accelerator=cpu"]
    one, two = planted(*common), planted(*common, "trainer.devices=2")
    assert two.diagnostics.metrics == pytest.approx(one.diagnostics.metrics, abs=1e-3)
