import math
from pathlib import Path

import pytest
import torch
from built_in import TRAINED, briefly

from mmcl_bench import api
from mmcl_bench.methods.regularization import ogm_ge
from mmcl_bench.methods.regularization.ogm_ge import OGMGE, coefficients

PLUGINS = Path(__file__).with_name("plugins")


def test_coefficients():
    assert coefficients(torch.tensor([0.8, 0.2]), 0.1).tolist() == pytest.approx([1 - math.tanh(0.4), 1])
    three = coefficients(torch.tensor([0.1, torch.nan, 0.6, 0.3]), 0.5)
    assert three.tolist() == pytest.approx([1, 1, 1 - math.tanh(1.5), 1])


@pytest.fixture
def gradients(planted):
    """Of a trained model, before and after modulation, with the ratio of its modalities' confidences."""

    def measure(*overrides, index=0):
        trained = api.load_model(planted("method=ogm_ge", "train.epochs=4", *overrides).run_dir, PLUGINS)
        model, [method] = trained.model.train(), trained.methods
        torch.manual_seed(0)
        label, present = 4 + torch.arange(20) % 2, torch.arange(20) < 15
        inputs = {"signal": 3 * torch.eye(6)[label], "noise": torch.randn(20, 6)}
        batch = api.Batch(inputs, {"noise": present}, {"label": label})
        method.context.task_loss(batch).backward()
        before = {name: parameter.grad.clone() for name, parameter in model.named_parameters()}
        method.adjust_gradients(api.Step(index, 10, True, batch, batch, None))

        weight, bias = model.classifier.weight, model.classifier.bias
        signal, noise = (
            (model.encoder(name)(inputs[name]) @ own.T + bias).softmax(1)[range(20), label]
            for name, own in zip(inputs, weight.chunk(2, dim=1), strict=True)
        )
        ratio = (signal.mean() / noise[present].mean()).item()
        return before, {name: parameter.grad for name, parameter in model.named_parameters()}, ratio

    return measure


def test_without_noise_only_the_stronger_encoders_gradient_changes(gradients):
    before, after, ratio = gradients("method.noise=false", "method.strength=0.3")
    assert ratio > 1.2
    for name in before:
        if name.startswith("encoders.signal"):
            torch.testing.assert_close(after[name], before[name] * (1 - math.tanh(0.3 * ratio)))
        else:
            assert torch.equal(after[name], before[name])


def test_noise_has_the_gradients_spread_and_spares_its_zeros(gradients):
    before, after, _ = gradients("method.noise=true")
    weak, strong = (f"encoders.{name}.layers.0.weight" for name in ("noise", "signal"))
    added = (after[weak] - before[weak])[before[weak] != 0]
    assert 0.9 < added.std() / before[weak].std() < 1.1 and added.mean().abs() < 0.1 * added.std()
    assert (before[strong] == 0).any() and torch.equal(after[strong] == 0, before[strong] == 0)
    assert torch.equal(after["classifier.weight"], before["classifier.weight"])


@pytest.mark.parametrize(("optimizer", "expected_noise"), [("sgd", True), ("adam", False), ("adamw", False)])
def test_default_noise_is_added_only_under_sgd(planted, optimizer, expected_noise):
    options = ["method=ogm_ge", "scenario.limit=1", f"optimizer={optimizer}"]
    hashes = {noise: planted(*options, f"method.noise={noise}").weights_sha256 for noise in (True, False)}
    assert planted(*options).weights_sha256 == hashes[expected_noise] != hashes[not expected_noise]


def test_the_noise_does_not_depend_on_what_the_step_has_drawn(planted, monkeypatch):
    """Processes draw different amounts, and must still take the same step."""
    options = ["method=ogm_ge", "method.noise=true", "scenario.limit=1"]
    usual = planted(*options)
    monkeypatch.setattr(OGMGE, "loss", lambda _, __, loss: loss + 0 * torch.rand(()))
    assert planted(*options, "run_dir=other").weights_sha256 == usual.weights_sha256


@pytest.mark.parametrize("method", ["hat", "pnn", "packnet", "expansion"])
def test_confidence_is_that_of_the_network_that_another_method_trains(planted, monkeypatch, method):
    """With one modality always missing, the other's confidence follows from the step's own output."""
    expected, found, adjust = [], [], OGMGE.adjust_gradients

    def watched(self, step):
        expected.append((-self.objective.loss(step.output, step.batch)).exp().mean().item())
        adjust(self, step)

    monkeypatch.setattr(OGMGE, "adjust_gradients", watched)
    monkeypatch.setattr(ogm_ge, "coefficients", lambda s, _: found.append(s.nansum().item()) or torch.ones(2))
    common = ["scenario=til", "scenario.limit=2", "+missing.train.noise=1"]
    planted(*common, f"method={method}", "+method@addon=ogm_ge", "addon.until=1")
    assert len(found) >= 12 and found == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("method", [name for name in TRAINED if name not in ("ogm_ge", "dgm")])
def test_it_acts_beside_every_method_that_takes_ordinary_steps(run, method):
    common = [*briefly(method), "scenario=til", "scenario.limit=2", "train.epochs=1", "backbone.image.hidden=[16]"]
    assert run(*common, "+method@addon=ogm_ge").weights_sha256 != run(*common).weights_sha256


def test_modulation_ends(gradients):
    before, after, _ = gradients("method.until=0.5", index=5)
    torch.testing.assert_close(after, before, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("backbone.frozen=true", "none trains"),
        ("dataset.modalities=[noise]", "2 modalities"),
        ("method=dgm method.generator_steps=1", "nothing to modulate"),
    ],
)
def test_it_is_refused_where_it_would_do_nothing(planted, overrides, message):
    with pytest.raises(api.UserError, match=message):
        planted("+method@addon=ogm_ge", *overrides.split())
