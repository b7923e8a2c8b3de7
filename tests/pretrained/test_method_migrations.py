"""Format 1 options and state of the adaptation and prompt methods."""

import json

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from mmcl_bench.results.migrations.methods import migrate_checkpoint, migrate_record


def make_options(target, **options):
    return {"_target_": f"mmcl_bench.methods.{target}", **options}


def make_checkpoint(config, state, optimizer_state=None):
    return {"record": json.dumps({"config": config}), "state": state, "optimizers": {"model": optimizer_state or {}}}


def test_stored_options_keep_their_behaviour():
    config = {
        "backbone": {"lora_rank": 4},
        "method": make_options("adaptation.moe_adapters.MoEAdapters"),
        "addon": make_options("adaptation.o_lora.OLoRA"),
    }
    migrate_record({"config": config})
    assert config["method"]["use_task_id"] is False and config["addon"]["alpha"] == 4


@pytest.mark.parametrize(
    ("target", "scaled_names"),
    [
        ("dualprompt.DualPrompt", {"general.0", "experts.0"}),
        ("coda_prompt.CodaPrompt", {"prompts.0"}),
        ("missing_prompts.MissingPrompts", {"prompts.0"}),
    ],
)
def test_the_prefix_gain_is_folded_into_the_prefixes(target, scaled_names):
    config = {"method": make_options(f"prompts.{target}", prefix_gain=4.0), "addon": None}
    parameters = {name: torch.ones(2) for name in (*scaled_names, "keys.0", "heads.0.weight")}
    owners = ("methods.0", "model.prompter", "methods.1.teacher.prompter")
    state = {f"{owner}.{name}": tensor for owner in owners for name, tensor in parameters.items()}
    moments = {f"model.prompter.{name}": {"exp_avg": 16.0, "exp_avg_sq": 16.0} for name in parameters}
    migrate_checkpoint(make_checkpoint(config, state, moments))
    migrate_record({"config": config})
    assert "prefix_gain" not in config["method"]
    for name in parameters:
        gain = 4 if name in scaled_names else 1
        assert all(state[f"{owner}.{name}"].tolist() == [gain, gain] for owner in owners)
        assert moments[f"model.prompter.{name}"] == {"exp_avg": 16 / gain, "exp_avg_sq": 16 / gain**2}


def test_a_snapshot_of_lora_factors_becomes_the_sum_of_their_products():
    config = {"method": make_options("adaptation.o_lora.OLoRA"), "addon": make_options("adaptation.wise_ft.WiseFT")}
    downs, ups, inputs = torch.randn(2, 2, 3, 3, 3), torch.randn(2, 4, 2, 1, 1), torch.randn(1, 3, 5, 5)
    state = {
        "model.net.conv.lora_A.default.weight": downs[0],
        "model.net.conv.lora_B.default.weight": ups[0],
        "methods.1.before.net/conv/lora_A/pair_1/weight": downs[1],
        "methods.1.before.net/conv/lora_B/pair_1/weight": ups[1],
    }
    migrate_checkpoint(make_checkpoint(config, state))
    assert [key for key in state if key.startswith("methods")] == ["methods.1.before.net/conv"]
    expected = sum(F.conv2d(F.conv2d(inputs, down), up) for down, up in zip(downs, ups, strict=True))
    assert_close(F.conv2d(inputs, state["methods.1.before.net/conv"]), expected, atol=1e-4, rtol=1e-4)
