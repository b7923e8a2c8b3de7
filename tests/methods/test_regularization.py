import pytest
import torch
import torch.nn.functional as F
from torch import nn

from mmcl_bench.api import Batch, Distillation, QuadraticPenalty
from mmcl_bench.objectives.classify import Classify
from mmcl_bench.scenarios.stream import Outline, Task


@pytest.mark.parametrize("decay", [None, 0.7])
def test_the_merged_penalty_has_the_gradient_of_the_papers_sum(decay):
    torch.manual_seed(0)
    model, penalty, history = nn.Sequential(nn.Linear(6, 5, bias=False)), QuadraticPenalty(), []
    weight = model[0].weight
    for _ in range(4):
        history.append((torch.rand(5, 6) * (torch.rand(5, 6) < 0.4), weight.detach().clone()))
        penalty.add(model, {"0.weight": history[-1][0]}, decay)
        weight.data += torch.randn(5, 6)
    if decay:
        history = [(sum(decay**age * fisher for age, (fisher, _) in enumerate(reversed(history))), history[-1][1])]
    [expected] = torch.autograd.grad(
        sum(3 / 2 * (fisher * (weight - anchor) ** 2).sum() for fisher, anchor in history), weight
    )
    weight.grad = torch.ones(5, 6)
    penalty.add_gradient(model, 3)
    torch.testing.assert_close(weight.grad, 1 + expected)


def distill(student, teacher, task_id_given=False, **how):
    tasks = [Task("", [2 * k, 2 * k + 1], ["x"]) for k in range(4)]
    objective = Classify(Outline(tasks, list("abcdefgh"), task_id_given, {}), "seen", "seen")
    objective.task = 2
    return objective.distill(student, teacher, Batch({}), Distillation(**how)).mean()


def test_distillation_equals_its_formulas():
    student, teacher = torch.randn(2, 5, 8)

    def cross_entropy(columns):
        return F.cross_entropy(student[:, columns] / 2, (teacher[:, columns] / 2).softmax(1))

    padded = F.pad((teacher[:, :4] / 2).softmax(1), (0, 2))
    torch.testing.assert_close(distill(student, teacher), cross_entropy(slice(4)))
    torch.testing.assert_close(distill(student, teacher, True), (cross_entropy([0, 1]) + cross_entropy([2, 3])) / 2)
    torch.testing.assert_close(distill(student, teacher, mean_over_classes=True), cross_entropy(slice(4)) / 4)
    torch.testing.assert_close(distill(student, teacher, kind="l2"), F.mse_loss(student[:, :4], teacher[:, :4]))
    torch.testing.assert_close(
        distill(student, teacher, suppress_new_classes=True), F.cross_entropy(student[:, :6] / 2, padded)
    )


@pytest.mark.parametrize("task_id_given", [False, True])
@pytest.mark.parametrize("kind", ["cross_entropy", "l2"])
def test_no_gradient_while_the_student_equals_the_teacher(kind, task_id_given):
    student = torch.randn(5, 8, requires_grad=True)
    distill(student, student.detach(), task_id_given, kind=kind).backward()
    assert student.grad.abs().max() < 1e-7
