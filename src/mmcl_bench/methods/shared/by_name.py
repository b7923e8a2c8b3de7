"""A tensor for each of a model's parameters or layers."""

from collections.abc import Iterator

from torch import Tensor, nn


class ByName(nn.Module):
    """A mapping from dotted names to buffers, which are checkpointed, moved between devices and counted."""

    def get(self, name: str) -> Tensor | None:
        return self._buffers.get(name.replace(".", "/"))  # a buffer's name cannot hold a dot

    def __getitem__(self, name: str) -> Tensor:
        return self.get_buffer(name.replace(".", "/"))

    def __setitem__(self, name: str, tensor: Tensor) -> None:
        self.register_buffer(name.replace(".", "/"), tensor)

    def __contains__(self, name: str) -> bool:
        return self.get(name) is not None

    def items(self) -> Iterator[tuple[str, Tensor]]:
        return ((key.replace("/", "."), tensor) for key, tensor in self.named_buffers(remove_duplicate=False))

    def clear(self) -> None:
        self._buffers.clear()


def trainable(model: nn.Module) -> dict[str, nn.Parameter]:
    return {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
