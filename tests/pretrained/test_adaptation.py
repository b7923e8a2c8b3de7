"""Each adaptation method against its paper's equations."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from mmcl_bench import api
from mmcl_bench.config.compose import compose
from mmcl_bench.methods.adaptation.experts import Mixture, MixtureShape
from mmcl_bench.methods.adaptation.lora import add_pair
from mmcl_bench.methods.adaptation.mod_x import disorder
from mmcl_bench.methods.adaptation.o_lora import overlap
from mmcl_bench.methods.adaptation.selector import NO_TASK, Selector
from mmcl_bench.methods.adaptation.weight_snapshot import WeightSnapshot
from mmcl_bench.scenarios.feed import Feed
from mmcl_bench.training.loop import TaskCallback
from mmcl_bench.training.plan import make_plan
from mmcl_bench.training.run import execute

STREAM = ["dataset.keep_classes=[0,1,2,3,4,5]"]
ZSCL = ["method=zscl", *STREAM, "++method.reference={digits:{keep_classes:[8,9],max_per_class:8}}"]
LAST_BLOCK = ["backbone.lora_rank=0", "backbone.train_blocks=1", "optimizer.lr=1e-2"]


def flat(model):
    return torch.cat([weight.detach().flatten() for weight in model.parameters()])


def read_lora_weights(watcher):
    """Return the effective weight of each LoRA layer, measured as its response to the identity matrix."""
    layers = [module for module in watcher.model.modules() if hasattr(module, "lora_A")]
    return torch.cat([(layer(torch.eye(16)) - layer(torch.zeros(1, 16))).flatten() for layer in layers])


def copy_lora_weights(watcher):
    return read_lora_weights(watcher).detach()


class Watch(TaskCallback):
    """What `measure` gives at each task's start, after each step, and at each task's end."""

    def __init__(self, plan, measure):
        self.stream, self.measure, self.starts, self.steps, self.ends = plan.stream, measure, [], [], []

    def on_stream_start(self, learner):
        self.learner, self.model, self.method = learner, learner.model, learner.methods[0]
        self.train, self.test = (
            next(Feed(self.stream, parts, learner.prepare, torch.device("cpu")).lend(range(len(parts))).chunks(10**6))
            for parts in (self.stream.train, self.stream.test)
        )
        with torch.no_grad(), learner.looking("test"):
            self.untrained = learner.objective.predict(self.model, self.test)

    def on_train_start(self, trainer, learner):
        self.starts.append(self.measure(self))
        self.steps.append([])

    def on_train_batch_end(self, *_):
        self.steps[-1].append(self.measure(self))

    def on_task_end(self, learner):
        self.ends.append(self.measure(self))

    def predict(self):
        with torch.no_grad(), self.learner.looking("test"):
            return self.method.predict(self.test.unlabelled(self.stream.outline.task_id_given))


@pytest.fixture
def watch(small):
    def watching(*overrides, measure=lambda watcher: flat(watcher.model)):
        plan = make_plan(compose([*small, "dataset.max_per_class=16", "train.epochs=1", *overrides]))
        watcher = Watch(plan, measure)
        watcher.record = execute(plan, [watcher], quiet=True)
        return watcher

    return watching


# WiSE-FT


@pytest.mark.parametrize("strength", [0, 0.3, 1])
def test_wise_ft_blends_the_weights_from_before_and_after(watch, backbone, strength):
    seen = watch(*backbone("siglip"), *LAST_BLOCK, "method=wise_ft", f"method.strength={strength}")
    for before, steps, end in zip(seen.starts, seen.steps, seen.ends, strict=True):
        assert not before.allclose(steps[-1])
        torch.testing.assert_close(end, strength * before + (1 - strength) * steps[-1])


@pytest.mark.parametrize(
    "methods",
    ["method=wise_ft method.strength=0.3", "method=o_lora +method@addon=wise_ft addon.strength=0.3"],
)
def test_wise_ft_blends_lora_products(watch, backbone, methods):
    seen = watch(*backbone("siglip"), *methods.split(), "optimizer.lr=5e-2", measure=copy_lora_weights)
    for before, steps, end in zip(seen.starts, seen.steps, seen.ends, strict=True):
        assert (steps[-1] - before).abs().max() > 1e-2
        torch.testing.assert_close(end, 0.3 * before + 0.7 * steps[-1])


def test_a_lora_convolution_is_blended_by_its_product():
    from peft import LoraConfig, inject_adapter_in_model

    network, inputs = nn.Sequential(nn.Conv2d(3, 4, 3)), torch.randn(2, 3, 5, 5)
    inject_adapter_in_model(LoraConfig(r=2, target_modules=["0"], init_lora_weights=False), network)
    before, snapshot = network(inputs), WeightSnapshot(network)
    nn.init.normal_(network[0].lora_B["default"].weight)
    after = network(inputs)
    snapshot.blend_into(network, 0.25)
    torch.testing.assert_close(network(inputs), 0.25 * before + 0.75 * after)


def test_blended_base_weights_survive_restoring_and_saving_again(watch, backbone):
    seen = watch(*backbone("siglip"), "method=wise_ft", "optimizer.lr=5e-2", measure=copy_lora_weights)
    loaded = api.load_model(seen.record.run_dir)
    assert copy_lora_weights(loaded).equal(seen.ends[-1])
    assert loaded._learner.saved_state().keys() == seen.learner.saved_state().keys()


def test_wise_ft_from_scratch_keeps_the_first_task_and_blends_batch_norm(watch):
    def state(watcher):
        return torch.cat([x.flatten() for x in watcher.model.state_dict().values() if x.is_floating_point()])

    seen = watch("backbone=cnn", "method=wise_ft", "method.strength=1", measure=state)
    assert not seen.ends[0].equal(seen.starts[0]) and seen.ends[2].equal(seen.ends[0])


# ZSCL


def distillation(watcher):
    """ZSCL's term, and the size of its gradient. The reference set is one batch."""
    method, weights = watcher.method, [weight for weight in watcher.model.parameters() if weight.requires_grad]
    term = method.loss(None, torch.zeros(()))
    return term.detach(), max(gradient.abs().max() for gradient in torch.autograd.grad(term, weights))


def test_zscl_distils_the_original_models_rows_and_columns(watch, backbone):
    seen = watch(*backbone("clip"), *LAST_BLOCK, *ZSCL, "method.strength=3", measure=distillation)
    assert seen.starts[0][1] < 1e-5 and seen.starts[1][1] > 1e-2  # the teacher is never the previous task's model
    original = watch(*backbone("clip"), *LAST_BLOCK, *ZSCL, "optimizer.lr=0").model
    data = next(seen.learner.context.auxiliary["digits"].chunks(100))
    distinct = torch.tensor(
        [0] + [k for k in range(1, 16) if not data.inputs["text"][k].equal(data.inputs["text"][k - 1])]
    )
    texts = original.embed(data, "text")[distinct]
    new, old = (model.similarity_scale * model.embed(data, "image") @ texts.T / 2 for model in (seen.model, original))
    expected = 3 * 4 * (F.cross_entropy(new, old.softmax(1)) + F.cross_entropy(new.T, old.T.softmax(1)))
    torch.testing.assert_close(seen.ends[-1][0], expected.detach())


@pytest.mark.parametrize(("snapshots", "after_steps"), [(2, [2, 5]), (100, range(6))])
def test_zscl_ends_at_the_mean_of_its_snapshots(watch, backbone, snapshots, after_steps):
    seen = watch(*backbone("siglip"), *LAST_BLOCK, *ZSCL, "train.epochs=3", f"method.snapshots={snapshots}")
    for start, steps, end in zip(seen.starts, seen.steps, seen.ends, strict=True):
        torch.testing.assert_close(end, torch.stack([start, *(steps[k] for k in after_steps)]).mean(0))


def test_zscl_pulls_towards_the_weights_at_the_tasks_start(watch, backbone):
    seen = watch(*backbone("siglip"), *LAST_BLOCK, *ZSCL, "method.weight_penalty=0.7")
    for weight in seen.model.parameters():
        weight.grad = torch.zeros_like(weight)
    seen.method.adjust_gradients(None)
    gradient = torch.cat([weight.grad.flatten() for weight in seen.model.parameters()])
    assert gradient.any()
    torch.testing.assert_close(gradient, 2 * 0.7 * (seen.ends[-1] - seen.starts[-1]))


def test_zscl_averages_and_penalises_lora_products(watch, backbone):
    options = ["train.epochs=3", "optimizer.lr=5e-2", "method.snapshots=2", "method.weight_penalty=0.7"]
    seen = watch(*backbone("siglip"), *ZSCL, *options, measure=copy_lora_weights)
    for start, steps, end in zip(seen.starts, seen.steps, seen.ends, strict=True):
        assert (steps[5] - start).abs().max() > 1e-3
        torch.testing.assert_close(end, (start + steps[2] + steps[5]) / 3)

    seen.method.grow()
    start = copy_lora_weights(seen)
    factors = [weight for weight in seen.model.parameters() if weight.requires_grad]
    for factor in factors:
        factor.data += 0.1 * torch.randn_like(factor)
        factor.grad = torch.zeros_like(factor)
    with torch.autocast("cpu"):  # the penalty stays in float32
        seen.method.adjust_gradients(None)
    expected = torch.autograd.grad(0.7 * (read_lora_weights(seen) - start).square().sum(), factors)
    torch.testing.assert_close([factor.grad for factor in factors], list(expected))


# Mod-X


def pairs(seed, noise):
    torch.manual_seed(seed)
    return F.normalize(torch.randn(12, 1, 6) + noise * torch.randn(12, 2, 6), dim=2)


def test_mod_x_is_zero_under_a_shared_rotation_only():
    old, rotation, own = pairs(0, 0.1), torch.linalg.qr(torch.randn(6, 6)).Q, torch.eye(12, dtype=torch.bool)
    assert disorder(old @ rotation, old, own).abs().max() < 1e-6
    assert disorder(torch.stack([old[:, 0] @ rotation, old[:, 1]], 1), old, own).min() > 1e-2


def test_mod_x_equals_a_loop_over_the_rows_that_were_right():
    old, new, image = pairs(0, 0.7), pairs(1, 0.7), torch.arange(12) // 2
    expected, right = torch.zeros(12), 0
    for side in (0, 1):
        for row in range(12):
            p, q = ((x[:, 1 - side] @ x[row, side]).softmax(0) for x in (old, new))
            if image[p.argmax()] == image[row]:
                expected[row] += (p * (p / q).log()).sum() / 2
                right += 1
    assert 0 < right < 24
    torch.testing.assert_close(disorder(new, old, image[:, None] == image), expected)


def test_mod_x_from_scratch_starts_at_the_second_task_and_limits_drift(watch):
    def cosines(watcher):
        embeddings = watcher.predict()
        return embeddings[:, 0] @ embeddings[:, 1].T

    common = ["dataset=digit_captions", "scenario=dil", "dataset.max_per_class=192", "train.epochs=2"]
    plain, kept = (watch(*common, f"method={name}", measure=cosines).ends for name in ("finetune", "mod_x"))
    assert plain[0].equal(kept[0])
    assert (kept[2] - kept[0]).std() < (plain[2] - plain[0]).std() / 2


# LoRA


def test_o_lora_adds_pairs_without_changing_outputs_and_freezes_the_old(watch, backbone):
    def measure(watcher):
        named = watcher.model.named_parameters()
        return watcher.predict(), {name: weight.detach().clone() for name, weight in named if "lora_" in name}

    seen = watch(*backbone("vit"), "method=o_lora", "optimizer=adamw", "optimizer.lr=1e-2", measure=measure)
    for (outputs, old), (at_start, _), (at_end, new) in zip(seen.ends, seen.starts[1:], seen.ends[1:], strict=False):
        assert outputs.equal(at_start) and not outputs.equal(at_end)
        assert len(new) == len(old) + 12 and all(new[name].any() for name in new)
        assert all(new[name].equal(old[name]) for name in old)
    assert seen.model.classifier.weight.requires_grad


def test_o_lora_penalises_the_overlap_of_down_projections(watch, backbone):
    common = [*backbone("vit"), "method=o_lora", "backbone.lora_rank=2", "optimizer.lr=2e-2", "train.epochs=6"]
    free, held = (watch(*common, f"method.strength={strength}").method for strength in (0, 0.5))

    def naive(method):
        downs = [[down.weight for down in layer.lora_A.values()] for layer in method.layers]
        return sum((a @ b).abs() for *old, new in downs for earlier in old for a in earlier for b in new)

    torch.testing.assert_close(held.loss(None, torch.ones(())), 1 + 0.5 * naive(held))
    assert naive(held) < naive(free) / 3


def test_o_lora_scales_every_pair_by_32_over_the_rank(watch, backbone):
    layer = watch(*backbone("vit"), "method=o_lora", "optimizer.lr=1e-2").method.layers[0]
    inputs = torch.randn(5, 16)
    updates = [layer.lora_B[name](layer.lora_A[name](inputs)) for name in layer.lora_A]
    assert len(updates) == 3
    torch.testing.assert_close(layer(inputs), layer.base_layer(inputs) + 32 / 8 * sum(updates))


def test_o_lora_serves_convolutions():
    from peft import LoraConfig, inject_adapter_in_model

    network, x = nn.Sequential(nn.Conv2d(3, 4, 3)), torch.randn(2, 3, 5, 5)
    inject_adapter_in_model(LoraConfig(r=2, target_modules=["0"], init_lora_weights=False), network)
    before = network(x)
    add_pair(network[0])
    assert network(x).equal(before) and overlap(network[0]) > 0


def test_adapters_keep_old_outputs_and_leave_future_tasks_to_the_plain_model(watch, backbone):
    seen = watch(*backbone("clip"), "method=adapters", "scenario=til", "optimizer=adamw", measure=Watch.predict)
    first = seen.test.task == 0
    assert seen.ends[0][first].equal(seen.ends[2][first])
    assert not seen.ends[0][first].allclose(seen.untrained[first], atol=1e-3)
    torch.testing.assert_close(seen.ends[0][~first], seen.untrained[~first])


# MoE-Adapters


def test_the_mixture_equals_a_loop_over_samples_and_experts():
    torch.manual_seed(0)
    mixture = Mixture(nn.Linear(6, 6), 6, True, MixtureShape(5, 2, 3, 0.1, True)).eval()
    mixture.add_router()
    for weight in mixture.parameters():
        nn.init.normal_(weight)
    x = torch.randn(7, 4, 6)
    for tokens, found in zip(x, mixture(x), strict=True):
        best, chosen = (tokens[0] @ mixture.routers[0][0]).topk(2)
        experts = [mixture.experts[number] for number in chosen]
        added = sum(gate * e.up(e.down(tokens).relu()) for gate, e in zip(best.softmax(0), experts, strict=True))
        torch.testing.assert_close(found, mixture.mlp(tokens) + 0.1 * added)


def test_the_selector_finds_each_samples_task_and_rejects_others():
    torch.manual_seed(0)
    bases, selector = torch.randn(3, 4, 32), Selector(code_size=4, coverage=0.9)

    def draw(task):
        return torch.randn(500, 4) @ bases[task] + 0.1 * torch.randn(500, 32)

    for task in (0, 1):
        selector.grow()
        selector.fit_latest(draw(task))
    for task in (0, 1):
        picked = selector(draw(task))
        assert set(picked.tolist()) == {task, NO_TASK} and 0.85 < (picked == task).float().mean() < 0.95
    assert (selector(draw(2)) == NO_TASK).float().mean() > 0.99


def test_moe_adapters_fall_back_on_zero_shot_and_freeze_their_most_used_experts(watch, backbone):
    def measure(watcher):
        [mixture] = watcher.method.mixtures
        return mixture.uses.clone(), [flat(expert) for expert in mixture.experts], mixture.routers[0].detach().clone()

    options = ["method=moe_adapters", "method.experts=6", "method.coverage=0.5", "optimizer=adamw"]
    seen = watch(*backbone("siglip"), *LAST_BLOCK, *options, measure=measure)
    (uses, experts, router), (_, later_experts, later_router) = seen.ends[:2]
    unchanged = {number for number in range(6) if experts[number].equal(later_experts[number])}
    assert uses.sum() == 2 * (seen.train.task == 0).sum() and unchanged == set(uses.topk(2).indices.tolist())
    assert router.any() and router.equal(later_router)
    plain, outputs = seen.method.route(seen.test) == NO_TASK, seen.predict()
    assert 0 < plain.sum() < len(plain)
    assert outputs[plain].equal(seen.untrained[plain])
    assert (outputs[~plain] != seen.untrained[~plain]).any(1).all()


def test_moe_adapters_route_by_the_task_id_where_it_is_given(watch, backbone):
    options = ["method=moe_adapters", "method.experts=4", "method.coverage=0.5", "scenario=til"]
    seen = watch(*backbone("siglip"), *LAST_BLOCK, *options, measure=Watch.predict)
    for task, outputs in enumerate(seen.ends):
        is_adapted = (outputs - seen.untrained).abs().amax(1) > 1e-5
        assert is_adapted.equal(seen.test.task <= task)
    [mixture] = seen.method.mixtures
    for task in range(3):
        mixture.active, rows = task, seen.test.task == task
        with seen.learner.looking("test"):
            torch.testing.assert_close(seen.ends[-1][rows], seen.model(seen.test)[rows])
    assert seen.record.diagnostics.routing[-1] == [1, 1, 1]


# RAIL


def test_rail_equals_the_joint_solution_in_any_task_order(watch, backbone):
    rail = partial(watch, *backbone("clip"), *STREAM, "method=rail", "method.width=64")
    for order in ("[0,1,2,3,4,5]", "[5,2,4,0,3,1]"):
        seen = rail(f"scenario.class_order={order}")
        projection = seen.method.regression.projection * (15000 / 64 / (3 * 8)) ** 0.5
        train, test = ((seen.model.features(batch).double() @ projection).relu() for batch in (seen.train, seen.test))
        targets = F.one_hot(seen.train.label, seen.untrained.shape[1]).double()
        fitted = test @ torch.linalg.solve(train.T @ train + 0.1 * torch.eye(64), train.T @ targets)
        learned = seen.untrained.argmax(1) < 6
        expected = 0.2 * seen.untrained.softmax(1) + 0.8 * fitted.float()
        assert learned.any()
        torch.testing.assert_close(seen.predict()[learned], expected[learned], atol=1e-4, rtol=1e-4)


def test_rail_keeps_the_zero_shot_answer_for_classes_not_yet_learned(watch, backbone):
    seen = watch(*backbone("siglip"), "method=rail", "method.width=256", "scenario=til", measure=Watch.predict)
    future, own = seen.test.task > 0, seen.learner.objective.of_task[seen.test.task]
    zero_shot = seen.untrained.masked_fill(~own, -torch.inf).softmax(1)
    torch.testing.assert_close(seen.ends[0][future], zero_shot[future])
    assert seen.record.matrix[0][0] > seen.record.baseline[0]
