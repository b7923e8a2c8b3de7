"""The layouts that srun describes through the environment. tests/sweeps runs a real srun."""

import pytest
import torch

from mmcl_bench.errors import UserError
from mmcl_bench.training.launch import adapt_to_bound_gpus, check_layout, detect_launcher


@pytest.fixture(autouse=True)
def second_of_two_tasks(monkeypatch):
    variables = {"NTASKS": 2, "STEP_NUM_TASKS": 2, "STEP_TASKS_PER_NODE": 2, "PROCID": 1, "LOCALID": 1, "NODEID": 0}
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))


@pytest.mark.parametrize(("name", "value"), [("SLURM_GPUS_PER_TASK", "1"), ("SLURM_TRES_PER_TASK", "gres/gpu=1")])
@pytest.mark.parametrize(("visible_count", "devices", "nodes", "device_index"), [(1, 1, 2, 0), (2, 2, 1, 1)])
def test_each_task_uses_a_gpu_that_it_can_see(monkeypatch, name, value, visible_count, devices, nodes, device_index):
    monkeypatch.setenv(name, value)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: visible_count)
    assert adapt_to_bound_gpus({"devices": 2, "num_nodes": 1}) == {"devices": devices, "num_nodes": nodes}
    launcher = detect_launcher()
    check_layout(launcher, 2, devices)
    assert (launcher.world_size(), launcher.global_rank(), launcher.local_rank()) == (2, 1, device_index)


@pytest.mark.parametrize(("processes", "message"), [(1, "Set trainer.devices"), (2, "--ntasks-per-node=1")])
def test_a_layout_that_cannot_run_is_refused(processes, message):
    with pytest.raises(UserError, match=message):
        check_layout(detect_launcher(), processes, 1)
