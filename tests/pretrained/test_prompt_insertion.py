"""Prompts in every kind of transformer, against attention and token sequences written out by hand."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from mmcl_bench.config.compose import compose
from mmcl_bench.models.fusion import Attention
from mmcl_bench.models.packing import Packing
from mmcl_bench.models.prompting import Prompt, prompted
from mmcl_bench.scenarios.stream import Outline, Task
from mmcl_bench.training.plan import Parts

RANDOM = np.random.default_rng(0)
ITEMS = {
    "image": RANDOM.integers(256, size=(3, 3, 16, 16), dtype=np.uint8),
    "audio": RANDOM.normal(0, 0.1, (3, 2000)).astype(np.float32),
    "text": np.array(["short", "a rather longer one, to force padding", "a third"]),
}
TOWERS = ["vit image", "dinov2 image", "minilm text", "whisper audio"]
TOWERS += [f"{name} {modality}" for name in ("clip", "siglip") for modality in ("image", "text")]


@pytest.fixture(params=TOWERS)
def tower_and_inputs(request, backbone):
    name, modality = request.param.split()
    outline = Outline([Task("", [0], [modality])], ["a"], False, {modality: list(ITEMS[modality].shape[1:])}, ["a"])
    settings = compose([*backbone(name), "backbone.frozen=true", "backbone.image_size=16"])
    tower = Parts.of(settings).model(outline, 16000).encoder(modality)
    inputs = torch.from_numpy(tower.prepare(ITEMS[modality]))
    before = tower(inputs)
    tower.accept_prompts()
    assert torch.equal(tower(inputs), before)
    torch.manual_seed(0)
    return tower, inputs


def attention_by_hand(prefixes):
    """In place of torch's: one head at a time, for one sample. Each call takes the next block's prefix."""
    remaining = iter(prefixes)

    def attend(query, key, value, attn_mask, scale, is_causal, dropout_p):
        assert not is_causal
        prefix, outputs, size = next(remaining), [], query.shape[-1]
        for head in range(query.shape[1]):
            extra_keys, extra_values = prefix[:, :, head * size : (head + 1) * size]
            scores = scale * query[0, head] @ key[0, head].T
            if attn_mask is not None:
                scores = scores.masked_fill(~attn_mask.flatten(0, -2), -torch.inf)
            weights = torch.cat([scores, scale * query[0, head] @ extra_keys.T], dim=1).softmax(1)
            outputs.append(weights @ torch.cat([value[0, head], extra_values]))
        return torch.stack(outputs)[None]

    return attend


def test_prefixes_are_more_keys_and_values_in_their_own_blocks(tower_and_inputs, monkeypatch):
    tower, inputs = tower_and_inputs
    first, last, beyond = 5 * torch.randn(3, 3, 2, 4, 16)
    plain = tower(inputs)
    with prompted([tower], Prompt(prefixes={0: first, 2: last, 7: beyond})):
        found = tower(inputs)
    assert torch.equal(tower(inputs), plain) and not torch.allclose(found, plain, atol=1e-3)
    for row in range(3):
        hidden, real = tower.sequence(inputs[row, None])
        with monkeypatch.context() as patch:
            prefixes = [first[row], torch.zeros(2, 0, 16), last[row]]
            patch.setattr(F, "scaled_dot_product_attention", attention_by_hand(prefixes))
            hidden = tower.through(slice(None), hidden, real)
        torch.testing.assert_close(found[row], tower.pool(hidden, real)[0], rtol=1e-4, atol=1e-4)


def test_tokens_are_attended_to_and_left_out_of_the_pooling(tower_and_inputs):
    tower, inputs = tower_and_inputs
    tokens = torch.randn(3, 2, 16)
    with prompted([tower], Prompt(tokens)):
        found = tower(inputs)
    assert not torch.allclose(found, tower(inputs), atol=1e-4)
    for row in range(3):
        hidden, real = tower.sequence(inputs[row, None])
        longer = torch.cat([hidden[0, :1], tokens[row], hidden[0, 1:]])[None]
        outputs = tower.through(slice(None), longer, None if real is None else torch.ones(longer.shape[:2]).bool())
        own = outputs[:, [0, *range(3, longer.shape[1])]]
        torch.testing.assert_close(found[row], tower.pool(own, real)[0], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("tower_and_inputs", ["vit image"], indirect=True)
def test_reading_the_tokens_gives_the_mean_of_their_normed_outputs(tower_and_inputs):
    tower, inputs = tower_and_inputs
    tokens = torch.randn(3, 2, 16)
    outputs = tower.through(slice(None), torch.cat([tokens, tower.embed(inputs)], dim=1))
    with prompted([tower], Prompt(tokens, read_tokens=True)):
        torch.testing.assert_close(tower(inputs), tower.network.layernorm(outputs)[:, :2].mean(1))


@pytest.mark.parametrize("kind", ["tokens", "prefix"])
def test_the_fusion_takes_prompts_and_still_ignores_an_absent_modality(kind):
    torch.manual_seed(0)
    fusion, present = Attention([5, 6], 8), {1: torch.tensor([True, False])}
    features, extra = [torch.randn(2, 5), torch.randn(2, 6)], torch.randn(2, 3, 8)
    # A prefix made of the tokens' own keys and values must act as the tokens do.
    prefix = fusion.query_key_value(fusion.norm(extra)).unflatten(-1, (3, 8))[:, :, 1:].transpose(1, 2)
    with prompted([fusion], Prompt(extra) if kind == "tokens" else Prompt(prefixes={0: prefix})):
        found = fusion(features, present)
    for row, count in enumerate([2, 1]):
        own = torch.stack([fusion.projections[k](features[k][row]) for k in range(count)])
        mixed = fusion.query_key_value(fusion.norm(torch.cat([own, extra[row]]))).view(-1, 3, 4, 2).permute(1, 2, 0, 3)
        attended = fusion.output(F.scaled_dot_product_attention(*mixed).transpose(0, 1).flatten(1))
        torch.testing.assert_close(found[row], (own + attended[:count]).mean(0))


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("items", [ITEMS["image"][..., :3, :3], ITEMS["audio"], np.arange(-1, 8).reshape(3, 3)])
def test_packing_loses_nothing(items, count):
    features = RANDOM.normal(size=(3, 5)).astype(np.float32)  # so that the item starts at an odd place
    packing = Packing.of(items, 5)
    rows = torch.from_numpy(packing.pack(features, items))[-count:]
    assert packing.holds(rows) and not packing.holds(torch.from_numpy(items))
    assert np.array_equal(packing.features(rows), features[-count:])
    assert np.array_equal(packing.items(rows), items[-count:])
