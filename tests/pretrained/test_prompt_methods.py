"""The prompt methods and RanPAC, on tiny transformers with random weights."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from mmcl_bench import api
from mmcl_bench.audit.setup import audit_settings
from mmcl_bench.audit.verdicts import audit
from mmcl_bench.config.compose import compose
from mmcl_bench.methods.prompts.centres import Centres
from mmcl_bench.models.pretrained.tower import Tower
from mmcl_bench.scenarios.feed import Feed
from mmcl_bench.training.loop import TaskCallback
from mmcl_bench.training.plan import make_plan
from mmcl_bench.training.run import execute

MISSING = "dataset.modalities=[image,audio] backbone.fusion=attention backbone.fusion_width=8 missing.train.audio=0.4"


class Keep(TaskCallback):
    """The live method, each task's samples, and its state after each task."""

    def on_stream_start(self, learner):
        self.learner, self.method, self.states = learner, learner.methods[0], []

    def on_task_end(self, learner):
        self.states.append({name: value.clone() for name, value in self.method.state_dict().items()})


@pytest.fixture
def train(small, backbone):
    def train(name, overrides):
        plan, kept = make_plan(compose([*small, *backbone(name), "train.epochs=1", *overrides.split()])), Keep()
        kept.record = execute(plan, [kept], quiet=True)
        feed = Feed(plan.stream, plan.stream.train, kept.learner.eval().prepare, torch.device("cpu"))
        kept.batches = [next(feed.lend([task]).chunks(10**6)) for task in range(len(feed.tasks))]
        return kept

    return train


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("vit", "method=l2p method.diversify=true train.augment=[jitter]"),
        ("minilm", "method=dualprompt"),
        ("dinov2", "method=coda_prompt method.orthogonality=0.1 backbone.image_size=16"),
        ("clip", "method=s_prompts scenario=til"),
        ("fusion", f"method=missing_prompts scenario=til {MISSING}"),
        ("vit", "method=ranpac method.width=50 backbone.frozen=false"),
        pytest.param("vit", "method=s_prompts +method@addon=lwf scenario=dil", marks=pytest.mark.slow),
        pytest.param("siglip", "method=l2p +method@addon=er", marks=pytest.mark.slow),
        pytest.param("fusion", f"method=dualprompt +method@addon=ewc {MISSING}", marks=pytest.mark.slow),
    ],
)
def test_the_audit_passes(backbone, name, overrides):
    settings = audit_settings([*backbone(name), "train.epochs=1", "scenario.limit=2", *overrides.split()], None)
    found = list(audit(settings))
    assert "failed" not in [verdict.outcome for verdict in found], found
    expected = [1, 2, 3, 4, 5] + [6] * (name not in ("clip", "siglip")) + [8] * ("til" in overrides)
    assert {verdict.number for verdict in found if verdict.outcome == "passed"} >= set(expected), found


def test_l2p_takes_each_samples_nearest_keys_and_uses_more_than_a_few(train):
    def used(kept):
        return torch.cat([kept.method.choose(batch, learning=False) for batch in kept.batches]).unique()

    def trained(kept):
        return int((kept.states[-1]["pool"].abs().amax((1, 2)) > 0.01).sum())  # they start below 0.01

    options = "method=l2p method.top_k=2 optimizer.lr=0.01"
    kept, plain = train("vit", f"{options} method.diversify=true"), train("vit", options)
    assert trained(kept) >= 6 and trained(kept) > trained(plain) and len(used(kept)) > 2
    method, batch = kept.method, kept.batches[0]
    queries = method.model.features(batch)
    method.keys.data = queries[:10].clone()
    tokens = method.prompt(batch).tokens
    for row, query in enumerate(queries[:10]):
        nearest = F.cosine_similarity(query, method.keys).argsort(descending=True)[:2]
        assert nearest[0] == row and torch.equal(
            tokens[row], method.origin + torch.cat([method.pool[k] for k in nearest])
        )


def test_l2p_by_default_classifies_the_mean_output_at_the_nearest_prompts(train):
    kept = train("vit", "method=l2p optimizer.lr=0.01")
    method, batch = kept.method, kept.batches[0]
    assert method.choose(batch, learning=True).equal(method.choose(batch, learning=False))
    tower, outputs = method.towers["image"], []
    tower.blocks()[-1].register_forward_hook(lambda _, __, output: outputs.append(output))
    logits = method.predict(batch)
    at_prompts = tower.ends()[0](outputs[-1])[:, 1:26]
    torch.testing.assert_close(logits, method.model.classifier(at_prompts.mean(1)))


def test_dualprompt_learns_its_own_expert_and_key_and_routes_by_sample(train):
    kept = train("vit", "method=dualprompt optimizer=adamw optimizer.lr=0.01")
    method, batch, first, last = kept.method, kept.batches[0], kept.states[0], kept.states[-1]
    assert all(torch.equal(first[name], last[name]) for name in ("experts.0", "keys.0"))
    assert not torch.equal(first["general.0"], last["general.0"])
    assert not torch.equal(last["experts.1"], last["experts.2"])
    queries = method.model.features(batch)
    assert F.cosine_similarity(queries.mean(0), last["keys.0"], dim=0) > 0.8
    for key, query in zip(method.keys, queries, strict=False):
        key.data = query.clone()
    unlabelled = batch.take(torch.tensor([2, 0, 1])).unlabelled(keep_task=False)
    assert method.route(unlabelled).tolist() == [2, 0, 1]
    assert torch.equal(method.prompt(unlabelled).prefixes[2], torch.stack([method.experts[k][0] for k in (2, 0, 1)]))


def test_coda_prompt_is_the_papers_weighted_sum_and_penalty(train):
    options = "method.components=6 method.blocks=[0,2] method.orthogonality=0.5"
    kept = train("vit", f"method=coda_prompt {options}")
    method, batch = kept.method, kept.batches[0].take(torch.arange(2))
    assert all(torch.equal(value, kept.states[-1][name]) for name, value in kept.states[0].items())
    prompts, keys, attention = method.matrices()
    assert keys.shape == (2, 18, 16)  # more components than directions
    for place, block in enumerate([0, 2]):
        for row, query in enumerate(method.model.features(batch)):
            parts = zip(prompts[place], keys[place], attention[place], strict=True)
            expected = sum(F.cosine_similarity(query * a, k, dim=0) * p for p, k, a in parts)
            torch.testing.assert_close(method.prompt(batch).prefixes[block][row].flatten(), expected)
    penalty = sum((rows @ rows.T - torch.eye(18)).square().mean() for rows in (*prompts, *keys, *attention))
    torch.testing.assert_close(method.loss(None, torch.tensor(1.0)), 1 + 0.5 * penalty)
    method.add_prompts()
    new = method.prompts[-1][0]
    torch.testing.assert_close(new @ torch.cat([new, prompts[0]]).T, torch.eye(6, 24))


@pytest.mark.parametrize("name", ["vit", "siglip"])
def test_s_prompts_forgets_nothing_given_the_true_domain(small, backbone, name):
    class Outputs(TaskCallback):
        seen = []

        def on_task_end(self, learner):
            batch = next(Feed(plan.stream, plan.stream.test, learner.prepare, torch.device("cpu")).lend([0]).chunks(9))
            with torch.no_grad():
                self.seen.append(learner.model(batch.unlabelled(keep_task=True)))
                self.other = learner.model(batch.with_fields(task=batch.task + 1))

    overrides = [*small, *backbone(name), "method=s_prompts", "scenario=dil", "optimizer=adamw", "train.epochs=1"]
    plan, outputs = make_plan(compose([*overrides, "dataset.max_per_class=8"])), Outputs()
    execute(plan, [outputs], quiet=True)
    assert len(outputs.seen) == 3 and torch.equal(outputs.seen[0], outputs.seen[-1])
    assert not torch.allclose(outputs.seen[0], outputs.other)


def test_s_prompts_learns_single_class_tasks_by_routing(run, backbone):
    record = run(*backbone("vit"), "method=s_prompts", "method.length=0", "scenario.tasks=10", "scenario.limit=3")
    assert record.matrix[-1] == pytest.approx(record.diagnostics.routing[-1]) and min(record.matrix[-1]) > 0


def test_centres_find_planted_tasks_by_whichever_modality_is_present():
    np.random.seed(0)
    torch.manual_seed(0)
    directions, centres = torch.randn(2, 3, 2, 12), Centres(5)  # modality, task, cluster

    def draw(task):
        noisy = directions[:, task].repeat(1, 20, 1) + 0.1 * torch.randn(2, 40, 12)
        return dict(zip("ab", F.normalize(noisy, dim=-1), strict=True))

    for task in range(3):
        centres.add(task, draw(task) | ({"b": torch.zeros(40, 12)} if task == 2 else {}))
    for task in range(2):
        for absent in ({}, {"a": torch.zeros(40, 12)}, {"b": torch.zeros(40, 12)}):
            assert centres.nearest_task(draw(task) | absent).eq(task).all()
    assert centres.nearest_task(draw(2) | {"b": torch.zeros(40, 12)}).eq(2).all()


def test_a_missing_modalitys_content_changes_nothing_and_each_pattern_has_its_prompt(train):
    kept = train("fusion", f"method=missing_prompts {MISSING} optimizer.lr=0.05 dataset.max_per_class=10")
    method, inputs = kept.method, kept.batches[0].inputs
    present = {"audio": torch.arange(len(kept.batches[0])) % 2 == 0}
    other = inputs | {"audio": inputs["audio"].roll(1, 0)}
    ours, theirs = (method.predict(api.Batch(given, present)) for given in (inputs, other))
    assert torch.equal(ours[1::2], theirs[1::2]) and not torch.equal(ours[::2], theirs[::2])
    torch.testing.assert_close(method.predict(api.Batch({"image": inputs["image"]}))[1::2], ours[1::2])
    met = method.patterns(api.Batch(inputs, present)).unique().tolist()
    assert len(met) == 2
    assert (method.prompts[0].abs().flatten(1).amax(1) > 0.01).nonzero()[:, 0].tolist() == met


@pytest.mark.parametrize("augment", ["[]", "[flip]"])
def test_no_query_is_computed_twice(run, backbone, monkeypatch, augment):
    plain_passes, stem = [], Tower.stem
    monkeypatch.setattr(Tower, "stem", lambda self, inputs: plain_passes.append(len(inputs)) or stem(self, inputs))
    record = run(*backbone("vit"), "method=dualprompt", f"train.augment={augment}", "cache_dir=cache")
    training, test = (sum(getattr(task, size) for task in record.tasks) for size in ("train_size", "test_size"))
    assert sum(plain_passes) == test + training * (1 if augment == "[]" else 2)  # two epochs


@pytest.mark.parametrize("method", ["l2p", "s_prompts", "missing_prompts"])
def test_at_length_0_the_heads_learn_from_cached_features(train, monkeypatch, method):
    kept = train("fusion", f"method={method} method.length=0 dataset.modalities=[image,audio] scenario.limit=1")
    model, batch = kept.method.model, kept.batches[0]
    head = model.classifier if method == "l2p" else kept.method.heads[0]
    monkeypatch.delattr(Tower, "through")
    assert head.weight.any()
    torch.testing.assert_close(model(batch), head(model.features(batch)))


@pytest.mark.parametrize("method", ["l2p", "dualprompt", "coda_prompt", "ranpac"])
def test_the_published_protocol_runs_on_a_tiny_model(run, backbone, method):
    options = ["experiment=cifar100_vit", f"method={method}"]
    published = compose(options)
    assert (published.dataset.name, published.scenario["tasks"]) == ("cifar100", 10)
    assert published.backbone["frozen"] == (method != "ranpac")
    smaller = ["dataset=digits", "scenario.limit=1", "train.epochs=1", *["method.width=50"] * (method == "ranpac")]
    assert run(*options, *backbone("vit"), *smaller).cost.steps > 0


@pytest.mark.parametrize(
    ("name", "method"),
    [("siglip", "missing_prompts"), ("clip", "l2p"), ("clip", "s_prompts"), ("siglip", "coda_prompt")],
)
def test_a_dual_encoder_is_prompted_on_images_with_or_without_text(train, name, method):
    options = "dataset.modalities=[image,text] missing.train.text=0.5 dataset.max_per_class=4 scenario.limit=1"
    kept = train(name, f"method={method} {options}")
    prompter, batch = kept.method, kept.batches[0]
    without_text = api.Batch({"image": batch.inputs["image"]}, fields=batch.fields)
    absent = ~batch.present["text"]
    ours, theirs = prompter.predict(batch), prompter.predict(without_text)
    torch.testing.assert_close(ours[absent], theirs[absent])
    assert not torch.allclose(ours[~absent], theirs[~absent])


def test_a_loaded_run_predicts_from_plain_inputs_what_the_run_did_from_cached_ones(train):
    kept = train("vit", "method=coda_prompt")
    packed = kept.batches[0].unlabelled(keep_task=False)
    plain = api.Batch({"image": kept.method.towers["image"].packing.items(packed.inputs["image"])})
    torch.testing.assert_close(api.load_model(kept.record.run_dir).model(plain), kept.method.predict(packed))


def test_ranpac_is_the_same_in_any_task_order(train):
    orders = [f"scenario.class_order={list(order)}".replace(" ", "") for order in (range(10), range(9, -1, -1))]
    one, other = (train("vit", f"method=ranpac method.width=64 method.ridge=1 {order}") for order in orders)
    assert one.record.cost.steps == 0 and one.record.matrix[0][1] is None
    torch.testing.assert_close(one.method.head.weights, other.method.head.weights)


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("vit", "method=l2p backbone.frozen=false", "frozen encoder"),
        ("vit", "method=l2p method.top_k=11", "pool_size"),
        ("vit", "method=dualprompt scenario.tasks=10", "10 of 10 tasks have one class"),
        ("vit", "method=finetune train.candidates=task scenario.first_task_classes=8", "2 of 3 tasks have one class"),
        ("vit", "method=l2p +method@addon=coda_prompt", "cannot be combined"),
        ("vit", "method=coda_prompt method.blocks=[3]", "from 0 to 2"),
        ("vit", "method=coda_prompt method.blocks=[]", "method.blocks"),
        ("vit", "method=dualprompt method.expert_blocks=[1]", "Name each once"),
        ("vit", "method=missing_prompts", "2 modalities"),
        ("timm", "method=s_prompts", "pretrained transformer for image"),
    ],
)
def test_refusals(run, backbone, name, overrides, message):
    with pytest.raises(api.UserError, match=message):
        run(*backbone(name), *overrides.split())


@pytest.mark.parametrize("method", ["l2p", "dualprompt", "coda_prompt", "s_prompts", "missing_prompts", "ranpac"])
def test_a_method_alone_says_which_backbone_to_choose(run, method):
    with pytest.raises(api.UserError, match="backbone=dinov2"):
        run(f"method={method}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("vit", "method=l2p"),
        ("vit", "method=dualprompt"),
        ("vit", "method=coda_prompt method.orthogonality=0.1"),
        ("clip", "method=s_prompts"),
        ("fusion", f"method=missing_prompts {MISSING}"),
        ("vit", "method=ranpac method.width=50 method.ridge=100 backbone.frozen=false"),
    ],
)
def test_two_processes_match_one(run, backbone, name, overrides):
    common = [*backbone(name), *overrides.split(), "optimizer=sgd", "optimizer.lr=0.001", "train.batch_size=13"]
    records = [run(*common, "train.epochs=1", "trainer.accelerator=cpu", f"trainer.devices={n}") for n in (1, 2)]
    states = [api.load_model(record.run_dir)._learner.state_dict() for record in records]
    torch.testing.assert_close(*states, rtol=1e-3, atol=1e-4)
    assert [record.provenance.processes for record in records] == [1, 2]


@pytest.mark.parametrize("method", ["dualprompt", "coda_prompt"])
def test_the_default_schedule_moves_prefixes_far_from_their_start(backbone, method):
    data = ["dataset.max_per_class=8", "dataset.max_test_per_class=2", "scenario.limit=1", "logger=none"]
    overrides = [*backbone("vit"), *data, f"method={method}"]
    untrained, trained = (
        api.load_model(api.run([*overrides, *schedule], quiet=True).run_dir).methods[0]
        for schedule in (["optimizer.lr=0", "train.steps=1"], [])
    )
    before, after = ((m.experts if method == "dualprompt" else m.prompts)[0] for m in (untrained, trained))
    assert (after - before).abs().max() > 0.1  # three epochs at a rate of 1e-3 could move an entry by 0.003
