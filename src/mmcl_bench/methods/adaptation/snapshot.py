"""A copy of the part of a model that training changes."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from mmcl_bench.methods.shared.by_name import ByName, trainable
from mmcl_bench.models.base import Model
from mmcl_bench.models.pretrained.dual import DualEncoder
from mmcl_bench.models.pretrained.smolvlm import SmolVLM


def starts_trained(model: Model) -> bool:
    """Whether it has something to forget before the first task. A model with a new, random head has not."""
    return isinstance(model, DualEncoder | SmolVLM)


def get_trained_tensors(model: nn.Module) -> dict[str, Tensor]:
    """Return the trainable parameters, and statistics such as BatchNorm's, by name."""
    saved = model.state_dict()
    statistics = {name: x for name, x in model.named_buffers() if name in saved and x.is_floating_point()}
    return {**trainable(model), **statistics}


class Snapshot(ByName):
    """The trained tensors as they are. To interpolate or compare weights, use `WeightSnapshot`."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        for name, tensor in get_trained_tensors(model).items():
            self[name] = tensor.detach().clone()

    def pairs(self, model: nn.Module) -> Iterator[tuple[Tensor, Tensor]]:
        """Each tensor of the model, with its copy."""
        present = dict(model.named_parameters()) | dict(model.named_buffers())
        return ((present[name], copy) for name, copy in self.items())

    @torch.no_grad()
    def copy_from(self, model: nn.Module) -> None:
        for present, copy in self.pairs(model):
            copy.copy_(present)

    @torch.no_grad()
    def copy_to(self, model: nn.Module) -> None:
        for present, copy in self.pairs(model):
            present.copy_(copy)

    def standing_in[T](self, model: nn.Module, work: Callable[[], T]) -> T:
        """Do the work while the model has these weights in place of its own."""
        weights = {f"model.{name}": copy for name, copy in self.items()}
        return torch.func.functional_call(_Worker(model), weights, (work,))


class _Worker(nn.Module):
    """`functional_call` reaches only a module's `forward`."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward[T](self, work: Callable[[], T]) -> T:
        return work()
