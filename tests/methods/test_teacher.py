"""Recorded teacher outputs stand in for the teacher only where they are the same."""

import pytest
import torch

from mmcl_bench.api import Batch, Step
from mmcl_bench.methods.shared.teacher import RecordedOutputs


@pytest.mark.parametrize(
    ("overrides", "looked_up"),
    [
        ("method=lwf", True),
        ("method=lwf scenario=dil scenario.shift=rotate train.workers=2", True),
        ("method=lwf train.batch_size=500", True),
        ("method=lwf missing.train.audio=0.3", True),
        ("method=icarl", True),
        ("method=er method.mixing=union +method@addon=lwf", True),
        ("method=lwf train.augment=[crop]", False),
        ("method=er +method@addon=lwf", False),
        ("method=rainbow_memory method.memory_size=0 method.cutmix=0.3 +method@addon=lwf", None),
        ("method=lwf dataset=digit_captions scenario=dil", False),
        ("method=lwf scenario=gdil", False),
    ],
)
def test_every_step_gets_what_the_teacher_would_give(run, monkeypatch, overrides, looked_up):
    of, asked_teacher = RecordedOutputs.of, []

    def checked(self, step, teacher):
        calls = []
        output = of(self, step, lambda batch: calls.append(batch) or teacher(batch))
        if not step.first_pass:
            asked_teacher.append(bool(calls))
        with torch.no_grad():
            torch.testing.assert_close(output, teacher(step.batch))
        return output

    monkeypatch.setattr(RecordedOutputs, "of", checked)
    run("train.augment=[]", "train.epochs=3", *overrides.split())
    assert asked_teacher
    if looked_up is not None:  # else it depends on the draws
        assert set(asked_teacher) == {not looked_up}


@pytest.mark.parametrize(
    "change", [lambda inputs: inputs["x"].add_(1), lambda inputs: inputs.update(x=inputs["x"] + 1), dict.clear]
)
def test_a_batch_that_a_method_changed_in_place_is_not_as_drawn(change):
    batch = Batch({"x": torch.zeros(2, 3)})
    step = Step(0, 1, True, batch, batch, None)
    assert step.batch_is_as_drawn
    change(batch.inputs)
    assert not step.batch_is_as_drawn
