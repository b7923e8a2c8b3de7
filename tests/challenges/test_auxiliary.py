import pytest

from mmcl_bench import api

FRESH = "{fresh:{dataset:planted,draw:1}}"


def test_declared_data_is_read_counted_and_part_of_the_runs_name(planted, monkeypatch):
    record = planted("method=declare", f"method.reference={FRESH}")
    assert record.weights_sha256 != planted("method=declare").weights_sha256
    assert record.cost.auxiliary_bytes == 240 * 2 * 6 * 4

    import planted as module

    read = module.read
    monkeypatch.setattr(module, "read", lambda split, draw: read(split, 2 * draw))
    other_content = planted("method=declare", f"method.reference={FRESH}")
    assert other_content.provenance.data == record.provenance.data and other_content.run_dir != record.run_dir
    with pytest.raises(api.UserError, match="auxiliary data or a probe differs"):
        planted("method=declare", f"method.reference={FRESH}", f"run_dir={record.run_dir}")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("method.reference={renamed:{dataset:planted,max_per_class:1}}", "shares 6 noise items with the stream"),
        (f"method.reference={FRESH} diagnostics.probes={FRESH}", "with the probe 'fresh'"),
        ("diagnostics.probes=[planted]", "The probe 'planted' shares"),
        ("dataset=digits method.reference=[digit_captions]", "image items with the stream"),
        (
            "dataset=digits dataset.modalities=[text] diagnostics.probes={p:{dataset:digits,modalities:[text]}}",
            "text items with the stream",
        ),
        ("diagnostics.probes=[nothing]", "no data set 'nothing'"),
        ("diagnostics.probes=[digit_tasks]", "List its parts"),
        ("diagnostics.probes=[digits]", "takes none"),
        ("diagnostics.probes={digits:{image_size:9}}", "Set dataset.image_size instead"),
        ("diagnostics.probes={digits:{max_per_class:0}}", "max_per_class=0"),
        ("diagnostics.probes=3", "give data sets as"),
    ],
)
def test_overlap_and_bad_sets_are_refused(planted, overrides, message):
    with pytest.raises(api.UserError, match=message):
        planted("method=declare", *overrides.split())
