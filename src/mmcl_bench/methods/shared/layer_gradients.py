"""One layer's per-sample gradients, from its inputs and the gradients at its outputs, summed as |gradient|^power."""

from typing import Any, Literal

import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call, vjp, vmap

from mmcl_bench.models.linear import Linear, linear

Sums = dict[nn.Parameter, Tensor]
Power = Literal[1, 2]

MAX_ELEMENTS = 2**24  # of per-sample gradients held at once
_CACHED_ELEMENTS = 2**21  # on a CPU, few enough to stay in its cache


def size(values: Tensor, power: Power) -> Tensor:
    return values.square() if power == 2 else values.abs()


def is_dense_on_vectors(layer: nn.Module, inputs: list[Tensor]) -> bool:
    return type(layer) in (nn.Linear, Linear) and len(inputs) == 1 and inputs[0].ndim == 2


def add_dense_on_vectors(sums: Sums, layer: Any, input_sizes: Tensor, sizes_at_output: Tensor) -> None:
    """A sample's weight gradient is an outer product, so its size is the outer product of the sizes."""
    if layer.weight in sums:
        sums[layer.weight] += linear(sizes_at_output.T, input_sizes.T)
    if layer.bias in sums:
        sums[layer.bias] += sizes_at_output.sum(0)


def add_layer(sums: Sums, layer: Any, inputs: list[Tensor], at_outputs: list[Tensor], power: Power) -> None:
    """`inputs` and `at_outputs` have an entry for each time that the layer ran."""
    kind, once = type(layer), len(inputs) == 1
    if once and kind is nn.Embedding:
        _add_embedding(sums, layer, inputs[0], at_outputs[0], power)
    elif once and (kind in (nn.Linear, Linear) or _is_plain_convolution(layer)):
        _add_dense_at_places(sums, layer, inputs[0], at_outputs[0], power)
    elif once and kind is nn.BatchNorm2d and layer.running_mean is not None:
        _add_batch_norm(sums, layer, inputs[0], at_outputs[0], power)
    else:
        _add_any_layer(sums, layer, inputs, at_outputs, power)


def _is_plain_convolution(layer: Any) -> bool:
    return (
        type(layer) in (nn.Conv1d, nn.Conv2d)
        and layer.groups == 1
        and set(layer.dilation) == {1}
        and layer.padding_mode == "zeros"
        and not isinstance(layer.padding, str)
    )


def _add_dense_at_places(sums: Sums, layer: Any, x: Tensor, at_output: Tensor, power: Power) -> None:
    """A dense layer on tokens, or a convolution on patches: a sample's gradient is Σ_places (at output) ⊗ (input)."""
    slides = not isinstance(layer, nn.Linear)
    at_places = (at_output.movedim(1, -1) if slides else at_output).flatten(1, -2)
    if layer.bias in sums:
        sums[layer.bias] += size(at_places.sum(1), power).sum(0)
    if layer.weight not in sums:
        return
    weight, places = layer.weight, at_places.shape[1]
    total = weight.new_zeros(len(weight), weight[0].numel())
    count = max((_CACHED_ELEMENTS if x.is_cpu else MAX_ELEMENTS) // (total.shape[1] * max(len(total), places)), 1)
    for inputs, gradients in zip(x.split(count), at_places.split(count), strict=True):
        seen = (_patches(layer, inputs) if slides else inputs).reshape(len(inputs), places, -1)
        if count == 1 and power == 2:
            own = linear(gradients[0].T, seen[0].T)
            total.addcmul_(own, own)
        else:
            own = gradients.mT @ seen
            total += (own.square_() if power == 2 else own.abs_()).sum(0)
    sums[weight] += total.unflatten(1, (*weight.shape[2:], -1)).movedim(-1, 1)


def _patches(layer: Any, x: Tensor) -> Tensor:
    """A view of what the kernel sees: (samples, *places, *kernel, channels)."""
    x = F.pad(x.movedim(1, -1), [0, 0, *(side for padding in reversed(layer.padding) for side in (padding, padding))])
    for axis, (kernel, stride) in enumerate(zip(layer.kernel_size, layer.stride, strict=True), start=1):
        x = x.unfold(axis, kernel, stride)
    return x.movedim(len(layer.stride) + 1, -1)


def _add_batch_norm(sums: Sums, layer: Any, x: Tensor, at_output: Tensor, power: Power) -> None:
    """In evaluation mode it scales and shifts each channel."""
    for_bias = at_output.sum((2, 3))
    centred = (x - layer.running_mean[:, None, None]).mul_(at_output).sum((2, 3))
    for parameter, gradients in (
        (layer.weight, centred / (layer.running_var + layer.eps).sqrt()),
        (layer.bias, for_bias),
    ):
        if parameter in sums:
            sums[parameter] += size(gradients, power).sum(0)


def _add_embedding(sums: Sums, layer: Any, tokens: Tensor, at_output: Tensor, power: Power) -> None:
    """A token's gradient in a sample is the sum over the places where it stands; no dense table is needed."""
    tokens = tokens.reshape(len(tokens), -1)
    at_places = at_output.reshape(*tokens.shape, -1)
    totals = (tokens[:, :, None] == tokens[:, None, :]).to(at_places.dtype) @ at_places
    shares = (totals if power == 2 else totals.sign()) * at_places
    sums[layer.weight].index_add_(0, tokens.flatten(), shares.flatten(0, 1)).clamp_(min=0)
    if layer.padding_idx is not None:
        sums[layer.weight][layer.padding_idx] = 0


def _add_any_layer(sums: Sums, layer: nn.Module, inputs: list[Tensor], at_outputs: list[Tensor], power: Power) -> None:
    trainable = {name: parameter for name, parameter in layer.named_parameters() if parameter in sums}
    weights = {name: parameter.detach() for name, parameter in trainable.items()}

    def of_one_sample(xs: list[Tensor], gradients: list[Tensor]) -> dict[str, Tensor]:
        pull_back = vjp(lambda w: [functional_call(layer, w, x[None])[0] for x in xs], weights)[1]
        return pull_back(gradients)[0]

    count = max(MAX_ELEMENTS // sum(weight.numel() for weight in weights.values()), 1)
    for start in range(0, len(inputs[0]), count):
        part = ([tensor[start : start + count] for tensor in tensors] for tensors in (inputs, at_outputs))
        for name, gradient in vmap(of_one_sample)(*part).items():
            sums[trainable[name]] += (gradient.square_() if power == 2 else gradient.abs_()).sum(0)
