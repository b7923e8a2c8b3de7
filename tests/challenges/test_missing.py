from dataclasses import replace

import numpy as np
import pytest
import torch

from mmcl_bench import api
from mmcl_bench.config.challenges import Missing
from mmcl_bench.config.compose import compose
from mmcl_bench.data.table import Column, Table
from mmcl_bench.results.identity import identity
from mmcl_bench.scenarios.feed import Feed, Prepare
from mmcl_bench.scenarios.missing import presence, with_missing
from mmcl_bench.scenarios.stream import Outline, Part, Stream, Task


def stream_of(*modalities, rows=100, objective="classify"):
    """A task for each string of one-letter modalities. All tasks share their rows, as under a rotation."""
    columns = {name: Column.of(np.ones((rows, 2), np.float32)) for name in sorted(set("".join(modalities)))}
    parts = [Part(Table(columns, np.zeros(rows, int), ["0"], np.full(rows, "")), np.arange(rows))] * len(modalities)
    tasks = [Task(names, [0], list(names), objective) for names in modalities]
    return Stream(Outline(tasks, ["0"], False, {name: [2] for name in columns}), parts, parts)


def absent(parts, modality):
    return [int((~presence(part, modality)).sum()) for part in parts]


def test_rates_are_exact_for_each_modality_task_and_split():
    stream = with_missing(stream_of("ab", "ab"), Missing(train={"a": [0.25, 1], "b": [0.75, 0]}, test={"b": 0.1}), 0)
    assert (absent(stream.train, "a"), absent(stream.train, "b")) == ([25, 100], [75, 0])
    assert (absent(stream.test, "a"), absent(stream.test, "b")) == ([0, 0], [10, 10])
    batch = next(
        Feed(stream, stream.train, Prepare(lambda _, column: column.values), torch.device("cpu"))
        .lend([0, 1])
        .chunks(200)
    )
    assert torch.equal(batch.inputs["a"].any(1), batch.present["a"]) and batch.present["a"].sum() == 75


def test_no_sample_loses_every_modality():
    random = np.random.default_rng(0)
    for seed in range(50):
        rows, rates = int(random.integers(1, 40)), dict(zip("abc", 1 - random.dirichlet(np.ones(3)), strict=True))
        missing = Missing(train={name: float(rate) for name, rate in rates.items()})
        [part] = with_missing(stream_of("abc", rows=rows), missing, seed).train
        assert np.any([presence(part, name) for name in "abc"], axis=0).all()
        assert all(abs(absent([part], name)[0] - rate * rows) <= 1 for name, rate in rates.items())


def test_a_sample_keeps_the_only_modality_that_it_has():
    stream = stream_of("ab", "a")
    columns = stream.train[0].table.columns
    columns["b"] = replace(columns["b"], index=np.where(np.arange(100) < 30, -1, 0))
    assert absent(with_missing(stream, Missing(train={"a": 1}), 0).train, "a") == [70, 0]


def test_the_seed_alone_decides_the_gaps():
    def gaps(seed):
        stream = with_missing(stream_of("ab", "ab"), Missing(train={"a": 0.5}, test={"a": 0.5}), seed)
        return [tuple(presence(part, "a")) for part in (*stream.train, *stream.test)]

    assert gaps(0) == gaps(0) and len({*gaps(0), *gaps(1)}) == 8


@pytest.mark.parametrize(
    ("stream", "rates", "message"),
    [
        (stream_of("ab"), {"c": 0.5}, "Use one of: a, b"),
        (stream_of("a"), {"a": 0.5}, "Use a multimodal data set"),
        (stream_of("ab"), {"a": [0.5, 0.5]}, "2 rates for 1 tasks"),
        (stream_of("ab"), {"a": 0.6, "b": 0.5}, "no modality left"),
        (stream_of("ab", objective="retrieve"), {"a": 0.5}, "both sides"),
    ],
)
def test_impossible_rates_are_refused(stream, rates, message):
    with pytest.raises(api.UserError, match=message):
        with_missing(stream, Missing(test=rates), 0)


def test_typing_rates():
    typed = compose(["missing.train.audio=0.5", "missing.test.image=[0,1]", "+missing.test.depth=0.1"]).missing
    assert typed == Missing(train={"audio": 0.5}, test={"image": [0, 1], "depth": 0.1})
    assert not [key for key in identity(compose(["missing.train.audio=0"]).as_json()) if key.startswith("missing")]
    for override, message in {
        "missing.train.audio=50": "from 0 to 1",
        "missing.train=0.5": "name the modality",
    }.items():
        with pytest.raises(api.UserError, match=message):
            compose([override])


@pytest.mark.parametrize("fusion", ["concat", "gated", "attention"])
def test_a_modality_that_is_always_missing_has_no_effect(run, fusion):
    common = ["missing.train.audio=1", "missing.test.audio=1", f"backbone.fusion={fusion}", "scenario.limit=1"]
    model = api.load_model(run(*common).run_dir).model
    untrained = api.load_model(run(*common, "optimizer.lr=0").run_dir).model
    torch.testing.assert_close(model.encoders["audio"].state_dict(), untrained.encoders["audio"].state_dict())
    inputs = {"image": 255 * torch.rand(4, 1, 8, 8)}
    mels = model.encoders["audio"].mels
    masked = api.Batch(inputs | {"audio": torch.randn(4, mels, 9)}, {"audio": torch.zeros(4, dtype=torch.bool)})
    assert torch.equal(model(masked), model(api.Batch(inputs)))
