import pytest
from sweep_tools import HELD, in_background, records


@pytest.mark.parametrize("trouble", ["dead_rank", "dead_rank_gloo"], ids=["blocked", "backend_error"])
def test_a_dead_rank_ends_the_run(small, trouble):
    overrides = ["trainer.accelerator=cpu", "trainer.devices=2", f"method.trouble={trouble}"]
    with in_background(*small, *HELD, *overrides) as command:
        result = command.result()
    assert result.code == 1
    assert result.text.splitlines()[-1].startswith("error: Rank 1 stopped: its process died")
    assert [(record.status, len(record.matrix)) for record in records()] == [("failed", 1)]
