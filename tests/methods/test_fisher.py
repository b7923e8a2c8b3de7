import pytest
import torch
from torch import nn

from mmcl_bench.api import Batch, fisher_diagonal
from mmcl_bench.data.samples import HeldSamples
from mmcl_bench.models.linear import Linear
from mmcl_bench.objectives.classify import Classify
from mmcl_bench.scenarios.stream import Outline, Task

COUNT, CLASSES = 7, 6


class Net(nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.layers = nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(CLASSES))

    def forward(self, batch):
        return self.layers(batch.inputs["x"])


class Awkward(nn.Module):
    """A class token, position embeddings as many as the samples, tied weights, and a layer used twice."""

    def __init__(self):
        super().__init__()
        self.token, self.positions = nn.Parameter(torch.randn(4)), nn.Embedding(COUNT, 4)
        self.twice, self.tied, self.flattened, self.unused = (nn.Linear(4, 4) for _ in range(4))

    def forward(self, x):
        x = x + self.token + self.positions(torch.arange(COUNT))
        x = self.flattened(x.flatten(0, 1)).view_as(x)
        return self.tied(self.twice(self.twice(x).tanh())) @ self.tied.weight


def frozen_weight():
    layer = nn.Linear(5, 4)
    layer.weight.requires_grad = False
    return layer


CASES = {
    "linear": (lambda: [Linear(5, 4), nn.ReLU(inplace=True), nn.Linear(4, 4, bias=False)], (5,)),
    "bias only": (lambda: [frozen_weight()], (5,)),
    "linear on sequences": (lambda: [nn.Linear(5, 4), nn.ReLU(inplace=True)], (3, 5)),
    "convolution": (
        lambda: [
            nn.Conv2d(2, 4, 3, 2, 1),
            nn.BatchNorm2d(4),
            nn.ReLU(inplace=True),
            nn.Conv2d(4, 4, 2, groups=2),
            nn.Dropout(),
        ],
        (2, 6, 6),
    ),
    "uneven convolution": (
        lambda: [nn.Conv2d(2, 3, (3, 2), (1, 2), (0, 2)), nn.Conv2d(3, 2, 1, 2, bias=False)],
        (2, 5, 7),
    ),
    "other convolutions": (
        lambda: [
            nn.Conv2d(2, 3, 2, dilation=2),
            nn.Conv2d(3, 3, 3, padding="same"),
            nn.Conv2d(3, 2, 3, padding=1, padding_mode="reflect"),
        ],
        (2, 6, 6),
    ),
    "norms": (lambda: [nn.Conv1d(2, 4, 3), nn.GroupNorm(2, 4), nn.LayerNorm(4)], (2, 6)),
    "attention": (lambda: [nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)], (3, 4)),
    "embedding": (lambda: [nn.Embedding(4, 3, padding_idx=0)], None),
    "awkward": (lambda: [Awkward()], (COUNT, 4)),
}


def prepared(case, task_id_given):
    torch.manual_seed(0)
    layers, shape = CASES[case]
    x = torch.randn(COUNT, *shape, dtype=torch.float64) if shape else torch.randint(4, (COUNT, 5))
    batch = Batch({"x": x}, fields={"label": torch.randint(2, 4, (COUNT,)), "task": torch.ones(COUNT).long()})
    model = Net(*layers()).double()
    model(batch)  # sizes the last layer, and gives BatchNorm statistics
    tasks = [Task("", [2 * k, 2 * k + 1], ["x"]) for k in range(3)]
    objective = Classify(Outline(tasks, list("abcdef"), task_id_given, {}), "seen", "seen")
    objective.task = 1
    return model.eval(), objective, batch


def one_at_a_time(model, batch, classes, kind):
    trainable = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    fisher = {name: torch.zeros_like(parameter) for name, parameter in trainable.items()}
    for row in range(len(batch)):
        for place, label in enumerate(classes):
            log_p = model(batch.take(torch.tensor([row])))[0, classes].log_softmax(0)[place]
            weight = log_p.exp().item() if kind == "exact" else float(label == batch.label[row])
            for name, gradient in zip(
                trainable, torch.autograd.grad(log_p, list(trainable.values()), materialize_grads=True), strict=True
            ):
                fisher[name] += weight * gradient**2 / len(batch)
    return fisher


@pytest.mark.parametrize(
    ("kind", "task_id_given", "classes"), [("exact", False, [0, 1, 2, 3]), ("empirical", True, [2, 3])]
)
@pytest.mark.parametrize("case", CASES)
def test_equals_a_one_sample_loop_at_any_batch_size(case, kind, task_id_given, classes):
    model, objective, batch = prepared(case, task_id_given)
    expected = one_at_a_time(model, batch, classes, kind)
    for size in (1, 3, COUNT):
        torch.testing.assert_close(
            fisher_diagonal(model, objective, HeldSamples(batch), kind, size), expected, rtol=1e-4, atol=1e-9
        )
    assert all(parameter.grad is None for parameter in model.parameters())


@pytest.mark.parametrize("case", ["linear on sequences", "convolution", "uneven convolution", "norms"])
def test_layers_too_large_to_hold_two_samples_gradients_give_the_same(case, monkeypatch):
    monkeypatch.setattr("mmcl_bench.methods.shared.layer_gradients._CACHED_ELEMENTS", 1)
    model, objective, batch = prepared(case, False)
    found = fisher_diagonal(model, objective, HeldSamples(batch), "exact", COUNT)
    torch.testing.assert_close(found, one_at_a_time(model, batch, [0, 1, 2, 3], "exact"), rtol=1e-4, atol=1e-9)


def test_sampled_labels_converge_to_the_exact_fisher():
    model, objective, batch = prepared("linear", False)
    many = batch.take(torch.arange(COUNT).repeat(5000))
    exact = one_at_a_time(model, batch, [0, 1, 2, 3], "exact")
    torch.testing.assert_close(
        fisher_diagonal(model, objective, HeldSamples(many), "sampled", 10_000), exact, rtol=0.06, atol=1e-9
    )
