"""Sums of squared or absolute per-sample gradients, computed a batch at a time.

One backward pass gives the gradient at every layer's output for every sample, and each sample's gradient for that
layer's weights follows from that and the layer's input.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from mmcl_bench.data.batch import Batch
from mmcl_bench.methods.shared.layer_gradients import (
    MAX_ELEMENTS,
    Power,
    Sums,
    add_dense_on_vectors,
    add_layer,
    is_dense_on_vectors,
    size,
)
from mmcl_bench.objectives.base import Terms

Calls = dict[nn.Module, list[tuple[Tensor, Tensor]]]  # each layer's (input, output) for every time it ran


def sum_gradient_sizes(model: nn.Module, batch: Batch, terms_of: Terms, power: Power = 2) -> Sums:
    """Σ over samples i and terms t of |∂ t[i] / ∂θ|^power, for each trainable θ of a model in evaluation mode."""
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    sums = {parameter: torch.zeros_like(parameter) for parameter in parameters}
    with torch.enable_grad():
        with _recording(model) as calls:
            terms = [term for term in terms_of(batch) if term.requires_grad]
        uses = _uses_in_graph(terms)
        layers = _layers_seen_by_sample(model, batch, terms_of, calls, uses)
        covered = {parameter for layer in layers for parameter in layer.parameters()}
        others = [parameter for parameter in parameters if parameter in uses and parameter not in covered]
        outputs = [output for layer in layers for _, output in calls[layer]]
        sizes: dict[nn.Module, Tensor] = {}
        for term in terms:
            gradients = iter(
                torch.autograd.grad(term.sum(), outputs, retain_graph=True, materialize_grads=True) if outputs else ()
            )
            for layer in layers:
                inputs = [x.detach() for x, _ in calls[layer]]
                at_outputs = [next(gradients) for _ in inputs]
                if is_dense_on_vectors(layer, inputs):  # one product serves all terms
                    sizes[layer] = size(at_outputs[0], power).add_(sizes.get(layer, 0))
                else:
                    add_layer(sums, layer, inputs, at_outputs, power)
            _add_other_parameters(sums, others, term, power)
    for layer, at_output in sizes.items():
        add_dense_on_vectors(sums, layer, size(calls[layer][0][0].detach(), power), at_output)
    return sums


def _add_other_parameters(sums: Sums, parameters: list[nn.Parameter], term: Tensor, power: Power) -> None:
    """Parameters outside any plain layer, such as a class token: a batched backward pass, a row for each sample."""
    if parameters:
        count = min(max(MAX_ELEMENTS // sum(parameter.numel() for parameter in parameters), 1), 8)
        for rows in torch.eye(len(term), dtype=term.dtype, device=term.device).split(count):
            gradients = torch.autograd.grad(
                term, parameters, rows, retain_graph=True, allow_unused=True, is_grads_batched=True
            )
            for parameter, gradient in zip(parameters, gradients, strict=True):
                if gradient is not None:
                    sums[parameter] += size(gradient, power).sum(0)


@contextmanager
def _recording(model: nn.Module) -> Iterator[Calls]:
    calls: Calls = defaultdict(list)

    def record(layer: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> Any:
        if len(args) != 1 or kwargs or not isinstance(args[0], Tensor) or not isinstance(output, Tensor):
            return output
        calls[layer].append((args[0], output))
        return output.clone()  # an in-place activation would overwrite the one recorded

    leaves = [module for module in model.modules() if next(module.children(), None) is None]
    layers = [layer for layer in leaves if any(parameter.requires_grad for parameter in layer.parameters())]
    handles = [layer.register_forward_hook(record, with_kwargs=True) for layer in layers]
    try:
        yield calls
    finally:
        for handle in handles:
            handle.remove()


def _layers_seen_by_sample(
    model: nn.Module, batch: Batch, terms_of: Terms, calls: Calls, uses: Counter[Tensor]
) -> list[nn.Module]:
    """Layers whose rows are the batch's samples, and whose weights act only in the recorded calls."""
    # A layer's rows could be, say, positions that happen to number as many as the samples. One sample tells them apart.
    with _recording(model) as probe, torch.random.fork_rng(devices=[]):
        list(terms_of(batch.take(torch.arange(1))))

    def has_rows(count: int, recorded: list[tuple[Tensor, Tensor]]) -> bool:
        return all(tensor.shape[:1] == (count,) for call in recorded for tensor in call)

    return [
        layer
        for layer, recorded in calls.items()
        if has_rows(len(batch), recorded)
        and has_rows(1, probe[layer])
        and all(output.requires_grad for _, output in recorded)
        and all(uses[parameter] == len(recorded) for parameter in layer.parameters() if parameter.requires_grad)
    ]


def _uses_in_graph(terms: list[Tensor]) -> Counter[Tensor]:
    """How many operations read each parameter."""
    uses: Counter[Tensor] = Counter()
    seen = {term.grad_fn for term in terms}
    pending: list[Any] = list(seen)
    while pending:
        for node, _ in pending.pop().next_functions:
            if hasattr(node, "variable"):
                uses[node.variable] += 1
            elif node is not None and node not in seen:
                seen.add(node)
                pending.append(node)
    return uses
