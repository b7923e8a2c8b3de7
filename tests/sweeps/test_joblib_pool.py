import os
import signal
from pathlib import Path

import joblib
import pytest
from sweep_tools import HELD, call, in_background, records, request_holds, wait_for

from mmcl_bench.config.compose import compose
from mmcl_bench.sweeps.shares import worker_environments

POOL = ["-m", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]


def test_a_killed_worker_hides_no_other_result(small, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", str(joblib.cpu_count()))
    result = call("run", *POOL, *small, *HELD, "threads=null", "method.trouble=kill,null,crash", "seed=0")
    assert result.code == 1
    assert list(result.statuses.values()) == ["killed", "finished", "failed"]
    assert {record.provenance.threads for record in records()} <= set(range(1, max(joblib.cpu_count() // 2, 1) + 1))


@pytest.mark.parametrize(("send", "number"), [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)])
def test_a_signal_checkpoints_the_running_jobs_and_starts_no_more(small, send, number):
    request_holds(0, 1)
    sweep = [*small, *HELD, "seed=0,1,2", "run_dir=outputs/${seed}"]
    with in_background(*POOL, *sweep) as command:
        command.held(0), command.held(1)
        send(command.process.pid, number)
        result = command.result()
    assert result.code == 128 + number
    assert list(result.statuses.values()) == ["interrupted", "interrupted", "not started"]
    assert "Traceback" not in result.text

    resumed = call("run", "-m", *sweep)
    assert resumed.text.count("Resuming after 1 tasks and 3 steps") == 2
    assert call("run", *small, *HELD, "output_root=whole").code == 0
    assert records()[0].weights_sha256 == records("whole")[0].weights_sha256


def is_running(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and status.read_text().rpartition(")")[2].split()[0] != "Z"


def test_the_workers_of_a_killed_sweep_checkpoint_and_exit(small):
    request_holds(0)
    with in_background(*POOL, *small, *HELD, "seed=0") as command:
        worker_pid = command.held(0)
        command.process.kill()
        wait_for(lambda: not is_running(worker_pid))
    [record] = records()
    assert record.status == "interrupted"
    assert (record.run_dir / "checkpoints" / "task0001-phase00-step000000003.pt").exists()


@pytest.mark.parametrize(
    ("overrides", "jobs", "n_jobs", "gpus", "expected"),
    [
        ([], 20, -1, "", [("1", None)] * 8),
        ([], 20, -2, "", [("1", None)] * 7),
        ([], 2, -1, "", [("4", None)] * 2),
        ([], 20, 3, "", [("2", None)] * 3),
        (["threads=4"], 20, -1, "", [("4", None)] * 2),
        (["threads=16"], 20, -1, "", [("8", None)]),
        (["trainer.devices=2"], 20, -1, "", [("2", None)] * 4),
        ([], 20, -1, "35", [("4", "3"), ("4", "5")]),
        ([], 20, 4, "35", [("2", "3"), ("2", "5")] * 2),
        (["trainer.devices=2"], 20, -1, "01234", [("4", "0,1"), ("4", "2,3")]),
        (["trainer.devices=-1"], 20, -1, "012", [("8", "0,1,2")]),
        (["trainer.devices=4"], 20, -1, "01", [("8", None)]),
        (["trainer.accelerator=cpu"], 20, -1, "01", [("1", None)] * 8),
    ],
)
def test_eight_cores_and_the_gpus_are_shared_out(overrides, jobs, n_jobs, gpus, expected):
    shares = worker_environments([compose(overrides)] * jobs, n_jobs, 8, list(gpus))
    assert [(share["OMP_NUM_THREADS"], share.get("CUDA_VISIBLE_DEVICES")) for share in shares] == expected
