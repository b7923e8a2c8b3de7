"""Replay of whole training steps from CUDA graphs."""

import logging
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor, nn

from mmcl_bench.data.host_inputs import HostProgram
from mmcl_bench.methods.base import Method, Step
from mmcl_bench.training.step_trace import HostDependencyTracer, detect_synchronization

# With each key, the first step counts FLOPs and initializes state, the second is traced, and the third compiles.
_TRACED_STEP, _CAPTURED_STEP = 2, 4
_STATELESS_LIBRARIES = ("torch", "mmcl_bench", "transformers", "peft", "timm")

_log = logging.getLogger(__name__)


def is_capturable(methods: Sequence[Method], model: nn.Module) -> bool:
    """Return whether no Python state that changes between steps can affect a step, as far as the classes declare.

    `capturable` is not inherited, because a subclass may add such state.
    """
    foreign = [
        module for module in model.modules() if type(module).__module__.partition(".")[0] not in _STATELESS_LIBRARIES
    ]
    return all(vars(type(module)).get("capturable") for module in (*methods, *foreign))


@dataclass
class _CapturedStep:
    graph: torch.cuda.CUDAGraph
    step: Step  # its `raw` batch is the graph's static input
    inputs: list[Tensor]
    loss: Tensor
    gradients: list[Tensor | None]


@dataclass
class _KeyState:
    step_count: int = 0
    program: HostProgram = field(default_factory=HostProgram)
    is_eager: bool = False
    captured: _CapturedStep | None = None


class StepGraphs:
    """The graphs of one phase, one for each key. It must run on a stream other than the default one."""

    def __init__(self, run_step: Callable[[Step], Tensor], optimizers: Iterable[torch.optim.Optimizer]) -> None:
        self._run_step = run_step
        self._groups = [group for optimizer in optimizers for group in optimizer.param_groups]
        self._parameters = [parameter for group in self._groups for parameter in group["params"]]
        self._states: dict[Hashable, _KeyState] = defaultdict(_KeyState)
        self._pool = torch.cuda.graph_pool_handle()
        self._last_replayed: _CapturedStep | None = None

    @property
    def was_replayed(self) -> bool:
        """Whether the latest step came from a graph."""
        return self._last_replayed is not None

    def run(self, step: Step, key: Hashable) -> Tensor:
        """Take one real step and return its loss. Steps with equal `key` and batch shapes launch the same kernels."""
        tensors = step.raw.flat()
        state = self._states[key, *((name, tensor.shape, tensor.dtype) for name, tensor in tensors.items())]
        state.step_count += 1
        if state.step_count == _CAPTURED_STEP and not state.is_eager and _has_memory_for_graph():
            state.captured = self._capture(step, state.program)
        if state.captured:
            return self._replay(state.captured, state.program, step, list(tensors.values()))
        self._last_replayed = None
        return self._trace(step, state) if state.step_count == _TRACED_STEP else self._run_step(step)

    def _trace(self, step: Step, state: _KeyState) -> Tensor:
        tracer = HostDependencyTracer(state.program)
        with detect_synchronization(tracer.violations), state.program.record(), tracer:
            loss = self._run_step(step)
        if tracer.violations:
            state.is_eager = True
            _log.info("The step is not captured: %s.", tracer.violations[0])
        return loss

    def _capture(self, step: Step, program: HostProgram) -> _CapturedStep:
        batch = step.raw.map(torch.clone)
        static_step, graph = replace(step, raw=batch, batch=batch), torch.cuda.CUDAGraph()
        # Outside capture the flag makes a fused optimizer warn, and changes nothing else.
        groups = [group for group in self._groups if group.get("capturable") is False]
        for group in groups:
            group["capturable"] = True
        # Not `torch.cuda.graph`, which synchronizes and empties the allocator's cache for each graph.
        graph.capture_begin(self._pool, capture_error_mode="thread_local")
        try:
            with program.rebind():
                loss = self._run_step(static_step)
        finally:
            graph.capture_end()
        for group in groups:
            group["capturable"] = False
        gradients = [parameter.grad for parameter in self._parameters]
        return _CapturedStep(graph, static_step, list(batch.flat().values()), loss, gradients)

    def _replay(self, captured: _CapturedStep, program: HostProgram, step: Step, inputs: list[Tensor]) -> Tensor:
        for static, tensor in zip(captured.inputs, inputs, strict=True):
            static.copy_(tensor)
        static_step = captured.step  # host calls read these fields
        static_step.index, static_step.pass_progress = step.index, step.pass_progress
        static_step.positions = step.positions
        program.run()
        captured.graph.replay()
        if captured is not self._last_replayed:  # callbacks read `.grad`
            for parameter, gradient in zip(self._parameters, captured.gradients, strict=True):
                parameter.grad = gradient
            self._last_replayed = captured
        return captured.loss.clone()


def _has_memory_for_graph() -> bool:
    """A graph keeps its activations in a pool of its own, beside those of the eager steps."""
    return torch.cuda.max_memory_allocated() < torch.cuda.mem_get_info()[0]
