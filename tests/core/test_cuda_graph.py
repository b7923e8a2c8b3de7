"""What can be checked of CUDA graph capture without a GPU. scripts/check_gpu.py does the rest."""

import pytest
import torch
from built_in import CLASSES, TRAINED, briefly
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from mmcl_bench import api
from mmcl_bench.data.host_inputs import HostProgram, compute_on_host, run_on_host
from mmcl_bench.methods.baselines import Finetune
from mmcl_bench.methods.replay.er import ER
from mmcl_bench.training import learner as learner_module
from mmcl_bench.training.cuda_graph import is_capturable
from mmcl_bench.training.step_trace import HostDependencyTracer

CPU, META = torch.device("cpu"), torch.device("meta")


class OperatorRecorder(TorchDispatchMode):
    """Each operator with its shapes and scalars, outside the step's host calls."""

    def __init__(self, program):
        super().__init__()
        self.program, self.calls, self.random_operators = program, [], []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if not self.program.is_running and func.namespace != "profiler":
            described = tree_map(lambda x: (x.shape, x.dtype) if isinstance(x, torch.Tensor) else x, (args, kwargs))
            self.calls.append((func, repr(described)))
            if torch.Tag.nondeterministic_seeded in func.tags:
                self.random_operators.append(func)
        return func(*args, **(kwargs or {}))


class TraceComparison:
    """Stands in for StepGraphs. From the second step with a key, it requires the operators of the step before."""

    was_replayed = False
    comparison_count = 0

    def __init__(self, run_step, optimizers):
        self.run_step, self.traces = run_step, {}

    def run(self, step, key):
        if key not in self.traces:
            self.traces[key] = None
            return self.run_step(step)
        program = HostProgram()
        with program.record(), OperatorRecorder(program) as recorder:
            loss = self.run_step(step)
        assert not recorder.random_operators, "a draw outside compute_on_host"
        assert not {func.overloadpacket.__name__ for func, _ in recorder.calls} & {"nonzero", "_local_scalar_dense"}
        if self.traces[key]:
            assert recorder.calls == self.traces[key]
            TraceComparison.comparison_count += 1
        self.traces[key] = recorder.calls
        return loss


@pytest.mark.parametrize("method", [name for name in TRAINED if vars(CLASSES[name]).get("capturable")])
def test_steps_with_one_key_dispatch_the_same_operators(run, monkeypatch, method):
    configure_optimizers = learner_module.Learner.configure_optimizers

    def configure_with_comparison(learner):
        optimizers = configure_optimizers(learner)
        learner._graphs = TraceComparison(learner._run_step, optimizers)
        return optimizers

    monkeypatch.setattr(learner_module.Learner, "configure_optimizers", configure_with_comparison)
    monkeypatch.setattr(TraceComparison, "comparison_count", 0)
    # On the CPU only, one_hot reads the largest label.
    monkeypatch.setattr(nn.functional, "one_hot", lambda x, count: (x[..., None] == torch.arange(count)).long())
    memory = ["method.memory_size=20"] if method in ("er", "derpp", "agem", "icarl", "expansion") else []
    data = ["dataset.modalities=[image]", "scenario=til", "scenario.limit=2", "train.augment=[crop]"]
    run(*briefly(method), *memory, *data, "train.batch_size=12", "trainer.accelerator=cpu")
    assert TraceComparison.comparison_count >= 4


def test_a_host_program_refills_the_recorded_buffers_in_order():
    def run_step():
        run_on_host(lambda: torch.manual_seed(seed))
        return [compute_on_host(lambda: torch.rand(3), CPU), compute_on_host(lambda: torch.randperm(4), CPU)]

    program, seed = HostProgram(), 0
    with program.record():
        buffers = run_step()
    generator_state = torch.get_rng_state()
    with program.rebind():
        assert all(rebound is buffer for rebound, buffer in zip(run_step(), buffers, strict=True))
    assert torch.equal(torch.get_rng_state(), generator_state)
    seed = 1
    program.run()
    torch.testing.assert_close(buffers, run_step(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("operation", "is_replayable"),
    [
        (lambda x: x * 2 + torch.rand(3, device=META), True),
        (lambda x: x + compute_on_host(lambda: torch.rand(3), META), True),
        (lambda x: x + torch.rand(3).to(META), False),
        (lambda x: x if torch.rand(()) < 0.5 else -x, False),
        (lambda x: x[torch.arange(2)], False),
    ],
)
def test_the_tracer_reports_host_tensors_outside_the_program(operation, is_replayable):
    program = HostProgram()
    with program.record(), HostDependencyTracer(program) as tracer:
        operation(torch.zeros(3, device=META))
    assert (not tracer.violations) == is_replayable


def test_capturable_is_not_inherited():
    class CountingER(ER):
        pass

    class UserEncoder(api.Encoder):
        pass

    assert is_capturable([ER(5), Finetune()], nn.Linear(1, 1))
    assert not is_capturable([CountingER(5)], nn.Linear(1, 1))
    assert not is_capturable([ER(5)], nn.Sequential(UserEncoder()))
