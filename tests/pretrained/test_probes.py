"""A probe's first score must be the untrained score of a run that has the probe as its only task."""

import pytest

SEEN, UNSEEN = "['0','1','2','3']", "['5','6','7','8','9']"


def test_a_dual_encoder_matches_a_probes_classes_by_name(run, backbone):
    common = [*backbone("clip"), "scenario=til", "dataset.max_test_per_class=20", "backbone.frozen=true"]
    alone = run(*common, f"dataset.keep_classes={UNSEEN}", "scenario.tasks=1", "method=zero_shot")
    probe = f"diagnostics.probes={{rest:{{dataset:digits,keep_classes:{UNSEEN},max_test_per_class:20}}}}"
    stream = [f"dataset.keep_classes={SEEN}", "scenario.tasks=2", "method=zero_shot", "diagnostics.alignment=true"]
    record = run(*common, *stream, probe)
    assert record.diagnostics.probes["rest"] == pytest.approx(alone.baseline * 3)
    last = record.diagnostics.alignment[-1]
    assert (last["rotation/image"], last["rotation/text"]) == (0, 0) and 0 < last["modality_gap"] < 2


@pytest.mark.parametrize(
    ("name", "stream", "data", "scenario"),
    [
        ("clip", "digits", "digit_captions", "dil"),
        ("clip", "digit_captions", "digit_captions", "dil"),
        ("smolvlm", "digit_questions", "digit_questions", "gdil"),
    ],
)
def test_probes_that_retrieve_or_answer(run, tiny, monkeypatch, name, stream, data, scenario):
    monkeypatch.setattr("mmcl_bench.training.auxiliary._refuse_overlap", lambda *_: None)  # all are the same digits
    common = [f"backbone={name}", f"backbone.pretrained={tiny / name}", "backbone.frozen=true", "method=zero_shot"]
    common += [f"scenario={scenario}", "scenario.tasks=1", "dataset.max_test_per_class=12"]
    common += ["scenario.shift=shard"]
    alone = run(*common, f"dataset={data}")
    probe = f"diagnostics.probes={{p:{{dataset:{data},max_per_class:24,max_test_per_class:12}}}}"
    record = run(*common, f"dataset={stream}", probe, *["dataset.modalities=[image]"] * (stream == "digits"))
    assert record.diagnostics.probes["p"] == pytest.approx(alone.baseline * 2)
