"""Against the SLURM of scripts/local_slurm.sh, and never any other."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from sweep_tools import HELD, call, in_background, records, request_holds, wait_for

LOCAL_CONF = Path("/run/mmcl-slurm/slurm.conf")
SBATCH_EXAMPLE = Path(__file__).parents[2] / "scripts" / "run.sbatch"
CLUSTER = ["-m", "hydra/launcher=slurm", "hydra.launcher.cpus_per_task=1", "run_dir=outputs/${seed}"]

pytestmark = pytest.mark.slurm


def slurm(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture(autouse=True)
def local_cluster(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("SLURM", "SBATCH", "SQUEUE", "SCANCEL", "SRUN"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SLURM_CONF", str(LOCAL_CONF))
    if not LOCAL_CONF.exists() or os.geteuid() or subprocess.run(["scontrol", "ping"], capture_output=True).returncode:
        pytest.skip("as root, run scripts/local_slurm.sh start")
    with FileLock(LOCAL_CONF.with_name("tests.lock")):  # each test needs the whole node
        yield
        queue = (line.split(" ", 1) for line in slurm("squeue", "--noheader", "--format=%A %Z").splitlines())
        if mine := [job for job, folder in queue if Path(folder) == Path.cwd()]:
            subprocess.run(["scancel", *mine])


def job_id(seed):
    return Path(f"outputs/{seed}/.slurm-job").read_text()


def log(seed):
    return Path(f"outputs/{seed}/slurm.log").read_text()


def undisturbed(small, seeds):
    assert call("run", "-m", *small, *HELD, f"seed={seeds}", "output_root=whole").code == 0
    return [record.weights_sha256 for record in records("whole")]


def test_six_jobs_finish_through_requeueing_a_time_limit_and_preemption(small, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")  # the login node's, which a job with one core must not inherit
    request_holds(0, 1, 2, 3)
    sweep = [*CLUSTER, *small, *HELD, "threads=null", "seed=range(6)", "hydra.launcher.signal_delay_s=3600"]
    with in_background(*sweep) as command:
        command.held(0), command.held(1)
        slurm("scontrol", "requeue", job_id(0))
        slurm("scontrol", "update", f"JobId={job_id(1)}", "TimeLimit=60")  # now its warning is due
        command.held(2), command.held(3)
        slurm("sbatch", "--partition=urgent", "--cpus-per-task=2", "--wrap=true")
        result = command.result()
    assert result.code == 0, result.text
    assert list(result.statuses.values()) == ["finished"] * 6
    assert ["Resuming after 1 tasks and 3 steps" in log(seed) for seed in range(6)] == [True] * 4 + [False] * 2
    assert {record.provenance.threads for record in records()} == {1}
    assert [record.weights_sha256 for record in records()] == undisturbed(small, "range(6)")

    repeated = call("run", *sweep)
    assert list(repeated.statuses.values()) == ["skipped"] * 6
    assert "submitted" not in repeated.text


def test_jobs_outlive_the_command_and_an_early_signal_but_not_scancel(small):
    request_holds("import", 0)
    sweep = [*CLUSTER, *small, *HELD, "seed=0,1", "hydra.launcher.array_parallelism=1", "run_dir=null"]
    with in_background(*sweep) as command:
        command.held("import")
        command.process.send_signal(signal.SIGINT)
        assert list(command.result().statuses.values()) == ["queued", "queued"]
    first, second = (path.read_text() for path in sorted(Path("outputs").glob("*/.slurm-job")))
    slurm("scontrol", "hold", second)
    slurm("scancel", "--signal=USR2", first)

    with in_background(*sweep) as command:
        command.wait_for(lambda: "0 submitted, 2 in the queue" in command.log.read_text())
        command.held(0)
        slurm("scancel", first, second)
        result = command.result()
    assert result.code == 1
    assert list(result.statuses.values()) == ["interrupted", "killed"]
    assert [record.status for record in records()] == ["interrupted"]


@pytest.mark.parametrize(
    "layout",
    ["hydra.launcher.tasks_per_node=2", pytest.param("hydra.launcher.cpus_per_task=2", marks=pytest.mark.slow)],
)
def test_a_job_with_two_processes_is_requeued_and_resumes(small, layout):
    request_holds(0)
    with in_background(*CLUSTER, *small, *HELD, "trainer.devices=2", "trainer.accelerator=cpu", layout) as command:
        command.held(0)
        slurm("scancel", "--signal=USR2", job_id(0))
        result = command.result()
    assert result.code == 0, log(0)
    assert "Resuming after" in log(0)
    assert [(record.status, record.provenance.processes) for record in records()] == [("finished", 2)]


def test_srun_with_only_a_task_count_runs_both_ranks(small):
    command = Path(sys.executable).with_name("mmcl-run")
    output = slurm("srun", "-n", "2", command, *small, "trainer.devices=2", "trainer.accelerator=cpu")
    assert output.count("Saved in") == 1
    assert [(record.status, record.provenance.processes) for record in records()] == [("finished", 2)]


def test_the_sbatch_example_requeues_and_resumes(small, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    request_holds(0)
    job = slurm("sbatch", "--parsable", SBATCH_EXAMPLE, *small, *HELD)

    def ended():
        return job not in slurm("squeue", "--noheader", "--format=%i").split()

    wait_for(lambda: Path("held-0").exists() or ended())
    slurm("scancel", "--signal=USR1", job)
    wait_for(ended)
    assert "Resuming after 1 tasks and 3 steps" in Path(f"slurm-{job}.out").read_text()
    assert [record.weights_sha256 for record in records()] == undisturbed(small, 0)


@pytest.mark.parametrize(
    ("option", "message"),
    [("partition=nowhere", "nvalid partition"), ("timeout_min=1", "Raise hydra.launcher.timeout_min")],
)
def test_impossible_resources_get_a_short_message(small, option, message):
    result = call("run", *CLUSTER, *small, f"hydra.launcher.{option}")
    assert result.code == 1
    assert message in result.text.splitlines()[-1]
