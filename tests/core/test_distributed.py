import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from mmcl_bench import api
from mmcl_bench.config.compose import compose
from mmcl_bench.training.loop import TaskCallback
from mmcl_bench.training.plan import make_plan
from mmcl_bench.training.run import execute

# Batches of 13 split unevenly, and so do the test sets. SGD, since Adam magnifies rounding in tiny gradients.
COMMON = [
    "trainer.accelerator=cpu",
    "optimizer=sgd",
    "optimizer.momentum=0.9",
    "train.batch_size=13",
    "train.augment=[crop]",
    "dataset.max_per_class=25",
]
TWO = "trainer.devices=2"


def assert_same_to_rounding(one, two):
    states = [api.load_model(record.run_dir)._learner.state_dict() for record in (one, two)]
    torch.testing.assert_close(*states, rtol=1e-3, atol=1e-5)
    assert (one.baseline, one.matrix) == (two.baseline, two.matrix)
    assert (one.provenance.processes, two.provenance.processes) == (1, 2)


@pytest.mark.parametrize(
    "method",
    [
        "method=finetune",
        "method=ewc method.strength=10 method.fisher=sampled",
        "method=lwf",
        "method=er method.selection=reservoir method.memory_size=30 method.mixing=weighted",
        "method=agem",
        "method=si method.strength=0.1",
        "method=mas method.strength=0.01",
        "method=icarl method.memory_size=30",
        "method=adam_nscl scenario=til dataset.modalities=[image] backbone.image.hidden=[20]",
    ],
)
def test_two_processes_match_one(run, method):
    assert_same_to_rounding(run(*COMMON, *method.split()), run(*COMMON, *method.split(), TWO))


class SignalFirstRank(TaskCallback):
    def on_train_batch_start(self, trainer, learner, *_):
        if (learner.position.task, learner.position.step) == (1, 3):
            signal.raise_signal(signal.SIGTERM)


def test_a_signal_to_one_process_stops_both_and_the_run_resumes_exactly(run, small, capfd):
    overrides = [
        *COMMON,
        TWO,
        "backbone=cnn",
        "method=er",
        "+method@addon=ewc",
        "addon.strength=1",
        "train.epochs=3",
        "logger=csv",
    ]
    with pytest.raises(api.RunInterrupted):
        execute(make_plan(compose([*small, *overrides, "run_dir=run"])), [SignalFirstRank()])
    resumed = run(*overrides, "run_dir=run")
    output = capfd.readouterr().out
    assert "Resuming after 1 tasks and 10 steps" in output and output.count("Task 3/3") == 1
    assert Path("run/metrics.csv").read_text().count("task,3,score/task_1") == 1
    whole = run(*overrides)
    assert (resumed.weights_sha256, resumed.matrix) == (whole.weights_sha256, whole.matrix)


def test_two_nodes_under_torchrun_match_one_process(run, small, unused_port):
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--master-addr=127.0.0.1",
        f"--master-port={unused_port}",
    ]
    job = ["-m", "mmcl_bench.cli.run", *small, *COMMON, "method=er", "trainer.num_nodes=2", "run_dir=run"]
    nodes = [
        subprocess.Popen([*launch, f"--node-rank={node}", *job], stdout=subprocess.PIPE, text=True) for node in (0, 1)
    ]
    outputs = [node.communicate(timeout=600)[0] for node in nodes]
    assert [node.returncode for node in nodes] == [0, 0]
    assert ["Average accuracy" in output for output in outputs] == [True, False]
    assert_same_to_rounding(run(*COMMON, "method=er"), api.load_record("run"))
