"""StepGraphs on the CPU, with a graph that replays recorded operators on the recorded tensors and runs no Python."""

from contextlib import nullcontext

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from mmcl_bench.training import cuda_graph
from mmcl_bench.training.learner import Learner


class EmulatedGraph(TorchDispatchMode):
    def capture_begin(self, *_, **__):
        self.calls, self.storages_before = [], {}
        self.__enter__()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        for tensor in tree_leaves((args, kwargs)):
            if isinstance(tensor, torch.Tensor) and (storage := tensor.untyped_storage()) not in self.storages_before:
                self.storages_before[storage] = storage.clone()
        output = func(*args, **(kwargs or {}))
        if not (func.is_view or torch.Tag.inplace_view in func.tags or func.namespace == "profiler"):
            self.calls.append((func, *tree_map_only(torch.Tensor, lambda x: x.data, (args, kwargs or {}, output))))
        return output

    def capture_end(self):
        self.__exit__(None, None, None)
        for storage, before in self.storages_before.items():  # capturing executes nothing
            storage.copy_(before)

    @torch.no_grad()
    def replay(self):
        for func, args, kwargs, recorded in self.calls:
            for static, new in zip(tree_leaves(recorded), tree_leaves(func(*args, **kwargs)), strict=True):
                if isinstance(static, torch.Tensor):
                    static.copy_(new)


@pytest.mark.parametrize(
    "options",
    [
        "method=er method.selection=reservoir method.memory_size=20 train.augment=[crop,jitter]",
        "method=derpp method.memory_size=20 optimizer=sgd optimizer.lr=0.01 optimizer.momentum=0.9",
        "method=agem method.memory_size=20 +method@addon=si",
        "method=lwf",
        "method=hat",
        "method=dgr method.generator_steps=0 method.hidden=[8] method.latents=4",
        "method=dgm method.generator_steps=0 method.hidden=[8] method.latents=4",
    ],
    ids=lambda options: options.split()[0],
)
def test_replayed_steps_equal_eager_ones(run, monkeypatch, options):
    overrides = ["dataset.modalities=[image]", "backbone.image.hidden=[16]", "scenario=til", "scenario.limit=2"]
    overrides += ["train.batch_size=10", "train.epochs=5", "trainer.accelerator=cpu", *options.split()]
    eager = run(*overrides, "run_dir=eager")
    configure_optimizers = Learner.configure_optimizers

    def configure_with_graphs(learner):
        optimizers = configure_optimizers(learner)
        learner._graphs = cuda_graph.StepGraphs(learner._run_step, optimizers)
        return optimizers

    monkeypatch.setattr(Learner, "configure_optimizers", configure_with_graphs)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", EmulatedGraph)
    monkeypatch.setattr(torch.cuda, "graph_pool_handle", lambda: None)
    monkeypatch.setattr(cuda_graph, "_has_memory_for_graph", lambda: True)
    monkeypatch.setattr(cuda_graph, "detect_synchronization", lambda _: nullcontext())
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)  # for the tracer, the CPU is the device here
    replayed = run(*overrides, "run_dir=replayed")
    assert replayed.cost.graph_steps > replayed.cost.steps / 2
    assert (replayed.weights_sha256, replayed.cost.flops) == (eager.weights_sha256, eager.cost.flops)
