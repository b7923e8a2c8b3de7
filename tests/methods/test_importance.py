"""SI, MAS and Adam-NSCL, on models small enough to work out by hand."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

from mmcl_bench.methods.regularization.adam_nscl import _as_matrix, _as_rows, null_space_projector

LINEAR = "dataset.modalities=[image] backbone.image.hidden=[] scenario=dil scenario.shift=permute"
FULL_BATCH = "optimizer=sgd optimizer.lr=0.5 train.batch_size=1000 train.epochs=4"


def pixels(batch):
    """With a 1 for the bias."""
    return F.pad(batch.inputs["image"].flatten(1) / 255, (0, 1), value=1)


def matrix(weight, bias):
    return torch.cat([weight, bias[:, None]], dim=1).detach()


def importance(method):
    return matrix(*(method.penalty.importance[f"classifier.{name}"] for name in ("weight", "bias")))


@pytest.mark.parametrize("gradient", ["task", "total"])
def test_si_follows_the_papers_equations_on_a_linear_model(watch, gradient):
    run = watch("method=si method.strength=0.2 method.damping=0.1", f"method.gradient={gradient}", LINEAR, FULL_BATCH)
    weights = matrix(*run.start.classifier.parameters())
    omega = torch.zeros_like(weights)
    for batch, method in zip(run.train, run.methods, strict=True):
        x, anchor, path = pixels(batch), weights, 0
        for _ in range(4):
            of_task = ((x @ weights.T).softmax(1) - F.one_hot(batch.label, 10)).T @ x / len(x)
            total = of_task + 2 * 0.2 * omega * (weights - anchor)
            path += (of_task if gradient == "task" else total) * 0.5 * total
            weights = weights - 0.5 * total
        omega = (omega + path / ((weights - anchor) ** 2 + 0.1)).clamp(min=0)
        assert_close(matrix(*method.model.classifier.parameters()), weights)
        assert_close(importance(method), omega)


def test_mas_has_its_closed_form_on_a_linear_model(watch):
    run, omega = watch("method=mas", LINEAR), 0
    for batch, method in zip(run.train, run.methods, strict=True):
        x = pixels(batch)
        # ∂‖Wx‖² / ∂W = 2 (Wx) xᵀ
        omega += 2 * (x @ matrix(*method.model.classifier.parameters()).T).abs().T @ x.abs() / len(x)
        assert_close(importance(method), omega)


def test_mas_equals_a_loop_over_samples_on_a_convolutional_multimodal_model(watch):
    run = watch("method=mas backbone=cnn scenario=til scenario.limit=1 dataset.max_per_class=5")
    [batch], [method] = run.train, run.methods
    parameters = dict(method.model.named_parameters())
    expected = dict.fromkeys(parameters, 0)
    for row in torch.arange(len(batch)).split(1):
        logits = method.model(batch.take(row))[0, run.stream.outline.tasks[0].classes]
        for name, part in zip(parameters, torch.autograd.grad(logits @ logits, parameters.values()), strict=True):
            expected[name] += part.abs() / len(batch)
    assert_close(dict(method.penalty.importance.items()), expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Linear(6, 4), (5, 3, 6)),
        (nn.Conv1d(3, 4, 3, stride=2, padding=2, dilation=2), (5, 3, 11)),
        (nn.Conv2d(3, 4, (3, 2), stride=(2, 1), padding=1, bias=False), (5, 3, 7, 6)),
    ],
)
def test_a_layer_is_its_matrix_times_the_rows_whose_covariance_is_kept(layer, shape):
    inputs = torch.randn(shape)
    outputs = layer(inputs) if isinstance(layer, nn.Linear) else layer(inputs).movedim(1, -1)
    assert_close(_as_rows(layer, inputs) @ _as_matrix(layer).T, outputs.reshape(-1, 4))


def test_the_null_space_holds_the_eigenvalues_within_the_threshold_of_the_smallest():
    basis = torch.linalg.qr(torch.randn(5, 5, generator=torch.Generator().manual_seed(0))).Q
    covariance = basis * torch.tensor([1, 9, 11, 50, 1000]) @ basis.T
    assert_close(null_space_projector(covariance, 10, 1e-9), basis[:, :2] @ basis[:, :2].T, atol=1e-4, rtol=0)


@pytest.mark.parametrize("optimizer", ["adam", "adamw"])
def test_adam_nscl_keeps_old_outputs_when_old_inputs_leave_a_null_space(watch, optimizer):
    few = "dataset.modalities=[image] dataset.max_per_class=3 scenario=til train.epochs=30 optimizer.weight_decay=0.1"

    def drift(method):
        run = watch(method, few, f"optimizer={optimizer}")
        old, classes = run.train[0], run.stream.outline.tasks[0].classes
        assert F.cross_entropy(*_own_logits(run, 2)) < 0.9  # the last task was still learned; chance is 1.1
        return (run.methods[2].model(old) - run.methods[0].model(old))[:, classes].abs().max()

    assert drift("method=adam_nscl method.threshold=10 method.floor=1e-7 method.normalize=false") < 1e-3
    assert drift("method=finetune") > 0.3


def _own_logits(run, task):
    batch, classes = run.train[task], torch.tensor(run.stream.outline.tasks[task].classes)
    return run.methods[task].model(batch)[:, classes], (batch.label[:, None] == classes).float()
