import itertools

import pytest
import torch
import torch.nn.functional as F
from sklearn.linear_model import Ridge

from mmcl_bench.methods.shared.ridge import RandomRidge, best_ridge, held_out_errors


def data(count, width=6, classes=4):
    generator = torch.Generator().manual_seed(count)
    labels = torch.arange(count) % classes
    return torch.randn(count, width, generator=generator).double() + F.one_hot(labels, width), labels


def test_every_task_order_gives_the_joint_solution():
    features, labels = data(60)
    for order in itertools.permutations([[0], [1, 2], [3]]):
        torch.manual_seed(0)
        head = RandomRidge(40)
        for classes in order:
            rows = torch.isin(labels, torch.tensor(classes))
            head.learn(features[rows], labels[rows], 5, ridge=3.0)
        hidden = (features @ head.projection).relu()
        joint = Ridge(3.0, fit_intercept=False).fit(hidden, F.one_hot(labels)).predict(hidden)
        torch.testing.assert_close(head(features)[:, :4], torch.tensor(joint).float())
        assert head(features)[:, 4].isneginf().all()


@pytest.mark.parametrize("width", [6, 50])  # fewer features than samples, and more
def test_one_eigendecomposition_gives_what_a_fit_for_each_ridge_does(width):
    (x, labels), (other_x, other_labels) = data(20, width), data(8, width)
    y, other_y, ridges = F.one_hot(labels).double(), F.one_hot(other_labels).double(), [1e-3, 1.0, 100.0]
    fits = [torch.tensor(Ridge(ridge, fit_intercept=False).fit(x, y).predict(other_x)) for ridge in ridges]
    expected = torch.stack([(fit - other_y).square().sum() for fit in fits])
    torch.testing.assert_close(held_out_errors(x, y, other_x, other_y, torch.tensor(ridges).double()), expected)


def test_the_search_shrinks_noise_and_leaves_an_exact_fit_alone():
    torch.manual_seed(0)
    hidden = torch.randn(200, 100).double()
    assert best_ridge(hidden, torch.randn(200, 20).double()) >= 1e3
    assert best_ridge(hidden, hidden[:, :3]) <= 1e-6


@pytest.mark.parametrize("count", [1, 2, 12])
def test_a_singular_problem_with_no_ridge_to_speak_of_is_solved(count):
    features, labels = data(count)
    for ridge in (1e-30, None):
        torch.manual_seed(0)
        head = RandomRidge(300)
        head.learn(1000 * features, labels, 4, ridge)
        assert torch.equal(head(1000 * features).argmax(1), labels)
