"""The adaptation methods as a user runs them: audited, on two processes, from presets, and refused."""

import pytest
import torch

from mmcl_bench import api
from mmcl_bench.audit.setup import audit_settings
from mmcl_bench.audit.verdicts import audit
from mmcl_bench.config.compose import compose
from mmcl_bench.training.plan import Parts

STREAM = "dataset.keep_classes=[0,1,2,3,4,5] scenario.tasks=3"
ZSCL = f"method=zscl {STREAM} ++method.reference={{digits:{{keep_classes:[8,9],max_per_class:12}}}}"
LAST_BLOCK = "backbone.lora_rank=0 backbone.train_blocks=1 optimizer.lr=1e-3"
RETRIEVAL = "dataset=digit_captions dataset.modalities=null scenario=dil"
NOISELESS_MOE = "method=moe_adapters method.router_noise=false method.dropout=0 method.experts=2 method.top_k=1"


@pytest.mark.parametrize(
    ("name", "options", "passed"),
    [
        ("siglip", f"{ZSCL} backbone.train_blocks=1", 7),
        ("clip", "method=wise_ft backbone.train_blocks=1", 7),
        ("siglip", f"method=mod_x {RETRIEVAL} {LAST_BLOCK}", 7),
        ("clip", "method=moe_adapters backbone.train_blocks=1 backbone.train_text=true method.experts=5", 7),
        ("siglip", f"method=rail method.width=64 backbone.frozen=false {LAST_BLOCK}", 7),
        ("vit", "method=adapters backbone.train_blocks=1", 8),
        ("smolvlm", "method=o_lora backbone.train_blocks=1 backbone.max_answer_tokens=3", 6),
    ],
    ids=["zscl", "wise_ft", "mod_x", "moe_adapters", "rail", "adapters", "o_lora"],
)
def test_passes_the_audit(backbone, name, options, passed):
    verdicts = list(audit(audit_settings([*backbone(name), *options.split(), "train.epochs=1"], None)))
    expected = ["passed"] * passed + ["not applicable"] * (len(verdicts) - passed)
    assert [verdict.outcome for verdict in verdicts] == expected, "\n".join(map(str, verdicts))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("siglip", f"{ZSCL} +method@addon=wise_ft"),
        pytest.param("clip", NOISELESS_MOE, marks=pytest.mark.slow),
        pytest.param("siglip", "method=rail method.width=64", marks=pytest.mark.slow),
        pytest.param("vit", "method=adapters scenario=til", marks=pytest.mark.slow),
        pytest.param("vit", "method=o_lora", marks=pytest.mark.slow),
    ],
    ids=["zscl+wise_ft", "moe_adapters", "rail", "adapters", "o_lora"],
)
def test_two_processes_match_one(run, backbone, name, options):
    common = [*backbone(name), *options.split(), "optimizer=sgd", "optimizer.lr=0.03", "train.batch_size=13"]
    common += ["trainer.accelerator=cpu", "train.epochs=1", "scenario.limit=2", "dataset.max_per_class=8"]
    records = [run(*common, f"trainer.devices={devices}") for devices in (1, 2)]
    states = [api.load_model(record.run_dir)._learner.state_dict() for record in records]
    one, two = ({key: value for key, value in state.items() if not key.endswith(".uses")} for state in states)
    torch.testing.assert_close(one, two, rtol=1e-3, atol=1e-5)
    assert records[0].matrix == records[1].matrix and records[1].provenance.processes == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("method=zscl", "backbone=siglip"),
        ("method=rail", "backbone=siglip"),
        ("method=moe_adapters", "backbone=siglip"),
        ("method=adapters", "scenario=til"),
        ("method=adapters scenario=til", "backbone=dinov2"),
        ("method=o_lora", "backbone=dinov2"),
        ("method=mod_x", "scenario=dil"),
        ("method=mod_x dataset=digit_captions scenario=dil trainer.devices=2", "trainer.devices=1"),
    ],
)
def test_says_what_to_choose(options, message):
    with pytest.raises(api.UserError, match=message):
        Parts.of(compose(options.split()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("method=zscl method.reference=digits", "shares .* image items with the stream"),
        (f"method=zscl {STREAM} ++method.reference={{digits:{{keep_classes:[9],modalities:[image]}}}}", "has no text"),
        ("method=zscl method.reference=[]", "has no image"),
        ("method=moe_adapters backbone.frozen=true", "backbone.frozen=false"),
        ("method=moe_adapters method.experts=1", "top_k=2 is more than"),
        ("method=o_lora backbone.lora_rank=0", "backbone.lora_rank=8"),
        ("method=adapters scenario=til backbone.frozen=true", "backbone.lora_rank=8"),
    ],
)
def test_refuses(run, backbone, options, message):
    with pytest.raises(api.UserError, match=message):
        run(*backbone("siglip"), *options.split())


@pytest.mark.parametrize("order", [1, 2])
def test_mtil_has_each_methods_settings(order):
    def settings(method):
        composed = compose([f"experiment=mtil_order_{order}", f"method={method}"])
        Parts.of(composed)
        return composed

    assert settings("zscl").method["reference"] == ["mini_imagenet", "flickr8k"]
    assert settings("wise_ft").method["strength"] == 0.2
    assert settings("rail").method["width"] == 15000
    assert settings("moe_adapters").optimizer["lr"] == 1e-3
    assert settings("adapters").backbone["lora_rank"] == settings("o_lora").backbone["lora_rank"] == 8
