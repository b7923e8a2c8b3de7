import shutil

import pytest
import torch

from mmcl_bench import api

SETTING = ["dataset.modalities=[image]", "backbone=mlp", "backbone.image.dropout=0.2", "optimizer=sgd", "scenario=til"]


@pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs a C++ compiler")
@pytest.mark.parametrize("method", ["agem", "hat", "ewc"])  # a second backward pass; hooks in steps; hooks between
def test_a_compiled_run_equals_an_eager_one(run, method):
    torch._dynamo.reset()
    torch._dynamo.utils.counters.clear()
    records = [run(*SETTING, f"method={method}", f"train.compile={mode}") for mode in ("null", "default")]
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] > 0
    eager, compiled = (api.load_model(record.run_dir).model.state_dict() for record in records)
    torch.testing.assert_close(compiled, eager, rtol=1e-3, atol=1e-5)
    assert records[0].cost.flops == records[1].cost.flops


def test_a_missing_compiler_is_named(command, small, tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    result = command("mmcl-run", *small, *SETTING, "trainer.accelerator=cpu", "train.compile=default")
    assert result.returncode == 1 and "Leave train.compile unset" in result.stderr and "Traceback" not in result.stderr
