import errno
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

from mmcl_bench import api
from mmcl_bench.config import sources
from mmcl_bench.config.compose import compose
from mmcl_bench.evaluation.matrix import Evaluator
from mmcl_bench.methods.replay import er
from mmcl_bench.methods.shared import importance
from mmcl_bench.training import plan as planning
from mmcl_bench.training.checkpoints import Checkpoints
from mmcl_bench.training.learner import Learner
from mmcl_bench.training.loop import TaskCallback
from mmcl_bench.training.run import execute
from mmcl_bench.training.run_folder import locked

DEMANDING = [
    "backbone=cnn",
    "backbone.image.dropout=0.2",
    "train.augment=[crop,time_mask]",
    "train.schedule=cosine",
    "train.reset_optimizer=false",
]


def outcome(record):
    return record.weights_sha256, record.baseline, record.matrix, record.cost.steps, record.cost.flops


class SignalAt(TaskCallback):
    def __init__(self, number, task, step):
        self.number, self.place = number, (task, step)

    def on_train_batch_start(self, trainer, learner, *_):
        if (learner.position.task, learner.position.step) == self.place:
            signal.raise_signal(self.number)


@pytest.fixture
def interrupt(small):
    def call(*overrides, number=signal.SIGUSR1, task=1, step=3):
        with pytest.raises(api.RunInterrupted):
            execute(planning.make_plan(compose([*small, "run_dir=run", *overrides])), [SignalAt(number, task, step)])

    return call


def run_until_killed(overrides, place, task, calls, delay):
    """In a child: SIGKILL itself `delay` seconds into the given call of `place` in that task."""
    now, start = {"task": -1, "calls": 0}, Learner.grow

    def grow(learner, number):
        now["task"] = number
        start(learner, number)

    def wrapped(*arguments, original=getattr(*place)):  # noqa: B008
        now["calls"] += now["task"] >= task
        if now["calls"] >= calls:
            threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL)).start()
            original(*arguments)
            threading.Event().wait()
        return original(*arguments)

    Learner.grow = grow
    setattr(*place, wrapped)
    api.run(overrides, quiet=True)


@pytest.mark.parametrize(
    ("method", "end_of_task"),
    [
        ("method=ewc", (importance, "sum_gradient_sizes")),
        ("method=er method.memory_size=40", (er, "refill")),
        ("method=er method.memory_size=40 method.selection=reservoir", (er.ER, "after_step")),
    ],
)
def test_killed_twenty_times_ends_as_if_undisturbed(small, method, end_of_task):
    overrides = [
        *small,
        *DEMANDING,
        *method.split(),
        "scenario.tasks=5",
        "train.epochs=5",
        "checkpoint.every_seconds=0.02",
    ]
    undisturbed, chance = api.run([*overrides, "run_dir=calm"]), random.Random(0)
    places = [
        ((Learner, "_objective_loss"), 5),
        ((os, "fsync"), 3),
        (end_of_task, 1),
        ((Evaluator, "_evaluate_cell"), 5),
    ]
    for task in range(5):
        for place, most_calls in places:
            arguments = (
                [*overrides, "run_dir=killed"],
                place,
                task,
                chance.randint(1, most_calls),
                chance.random() / 200,
            )
            child = multiprocessing.get_context("fork").Process(target=run_until_killed, args=arguments)
            child.start()
            child.join()
            assert child.exitcode == -signal.SIGKILL
            assert len(Checkpoints(Path("killed")).paths()) <= 4
    assert outcome(api.run([*overrides, "run_dir=killed"])) == outcome(undisturbed)
    assert len(list(Path("killed/checkpoints").iterdir())) == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP])
def test_a_signal_saves_the_step_that_it_arrived_in(run, interrupt, capsys, number):
    handler = signal.getsignal(number)
    interrupt("method=lwf", *DEMANDING, number=number)
    stopped = api.load_record("run")
    assert (stopped.status, len(stopped.matrix), signal.getsignal(number)) == ("interrupted", 1, handler)
    assert api.load_model("run")._learner.weights_sha256() == stopped.weights_sha256
    resumed = run("method=lwf", *DEMANDING, "run_dir=run")
    assert "Resuming after 1 tasks and 4 steps" in capsys.readouterr().out
    assert resumed.id == stopped.id
    assert outcome(resumed) == outcome(run("method=lwf", *DEMANDING))


@contextmanager
def start_long_run(small, *overrides, **options):
    """Yield the mmcl-run process, in its own process group, once it has finished its first task."""
    line = [Path(sys.executable).with_name("mmcl-run"), *small, "train.epochs=100", "run_dir=run", *overrides]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(line, text=True, start_new_session=True, **pipes, **options) as process:
        next(text for text in process.stdout if text.startswith("Task 1/3"))
        yield process


def test_sigterm_to_the_process_group_of_a_run_with_workers_interrupts_it(small):
    with start_long_run(small, "train.workers=2") as process:
        os.killpg(process.pid, signal.SIGTERM)
        assert process.wait() == 128 + signal.SIGTERM
        assert process.stderr.read() == "Interrupted by SIGTERM. Repeat the command to continue.\n"
    assert api.load_record("run").status == "interrupted"
    assert Checkpoints(Path("run")).paths()


def test_a_closed_stdout_interrupts_the_run_after_a_checkpoint(small):
    with start_long_run(small) as process:
        process.stdout.close()
        assert process.wait() == 128 + signal.SIGHUP
        assert process.stderr.read() == "Interrupted by SIGHUP. Repeat the command to continue.\n"
    record = api.load_record("run")
    assert (record.status, len(record.matrix)) == ("interrupted", 2)
    assert Checkpoints(Path("run")).paths()[-1].name.startswith("task0002")


def test_sighup_stays_ignored_under_nohup(small):
    handler = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert execute(planning.make_plan(compose(small)), [SignalAt(signal.SIGHUP, 1, 3)]).status == "finished"
    finally:
        signal.signal(signal.SIGHUP, handler)


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:99999] + b"\xff" * 4 + b[100003:]]
)
def test_a_damaged_checkpoint_falls_back_and_says_so(run, interrupt, capsys, damage):
    interrupt("method=ewc")
    newest = Checkpoints(Path("run")).paths()[-1]
    newest.write_bytes(damage(newest.read_bytes()))
    resumed = run("method=ewc", "run_dir=run")
    assert "is damaged. Falling back to the one before it.\nrun: 3 tasks" in capsys.readouterr().out
    assert outcome(resumed) == outcome(run("method=ewc"))


class Hostile:
    def __reduce__(self):
        return open, ("unpickled", "w")


def test_a_checkpoint_is_never_unpickled(run, interrupt):
    interrupt()
    torch.save({"state": Hostile()}, Checkpoints(Path("run")).paths()[-1])
    with pytest.raises(api.UserError, match="more than tensors"):
        run("run_dir=run")
    assert not Path("unpickled").exists()


def test_a_full_disk_loses_nothing(run, interrupt, monkeypatch):
    interrupt()
    saved = {path: path.read_bytes() for path in Path("run").rglob("*.*")}

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    for allowed in (0, 1):  # full at once, and full by the next checkpoint
        with monkeypatch.context() as patch:
            results = iter([lambda _: None] * allowed)
            patch.setattr(os, "fsync", lambda descriptor, results=results: next(results, full)(descriptor))
            with pytest.raises(api.UserError, match="No space left"):
                run("run_dir=run")
        now = {path: path.read_bytes() for path in Path("run").rglob("*.*")}
        assert now.keys() == saved.keys() and all(now[path] == saved[path] for path in saved if path.suffix == ".pt")
        assert len(api.load_record("run").matrix) == 1
    assert outcome(run("run_dir=run")) == outcome(run())


def test_the_folder_depends_on_what_decides_the_result(small):
    def folder(*overrides):
        return planning.make_plan(compose([*small, *overrides])).run_dir.name

    assert folder() == folder("logger=csv", "cache_dir=elsewhere", "train.workers=2", "checkpoint.every_seconds=5")
    changes = [
        "seed=1",
        "optimizer.lr=0.1",
        "dataset.split_seed=1",
        "trainer.precision=bf16-mixed",
        "eval.split=validation",
    ]
    assert len({folder(), *map(folder, changes)}) == 6


def test_a_folder_with_another_run_is_refused_untouched(run, monkeypatch):
    before = (run("run_dir=run").run_dir / "results.json").read_bytes()
    with pytest.raises(api.UserError, match=r"optimizer\.lr is 0\.001 there and 0\.1 here"):
        run("run_dir=run", "optimizer.lr=0.1")
    with monkeypatch.context() as patch:
        patch.setattr(sources, "package_digest", lambda: "newer")
        with pytest.raises(api.UserError, match="finished by other code"):
            run("run_dir=run")
    monkeypatch.setattr("mmcl_bench.data.decoded.digest_files", lambda _: "other content")
    with pytest.raises(api.UserError, match="the data differs"):
        run("run_dir=run", "cache_dir=cold")
    assert Path("run/results.json").read_bytes() == before


def test_a_folder_that_a_live_process_holds_is_refused(command, small):
    with locked(Path("run").absolute()):
        result = command("mmcl-run", *small, "run_dir=run")
    assert result.returncode == 1 and "Another process" in result.stderr
