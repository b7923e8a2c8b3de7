"""Synchronized BatchNorm that keeps each layer's identity, mode and activation."""

from pytorch_lightning.plugins import LayerSync
from torch import nn

from mmcl_bench.errors import UserError

_PLAIN_CLASSES = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


class InPlaceSyncBatchNorm(LayerSync):
    """Changes the class of each layer that trains. Lightning's own plugin replaces layers, frozen ones too."""

    def __init__(self) -> None:
        self._original_classes: dict[nn.Module, type[nn.Module]] = {}

    def apply(self, model: nn.Module) -> nn.Module:
        for name, layer in model.named_modules():
            if isinstance(layer, _PLAIN_CLASSES) and layer.training:
                self._original_classes[layer] = type(layer)
                layer.__class__ = _get_synchronized_class(name, layer)  # type: ignore[assignment]
                vars(layer)["process_group"] = None
        return model

    def revert(self, model: nn.Module) -> nn.Module:
        for layer, original_class in self._original_classes.items():
            layer.__class__ = original_class
        self._original_classes.clear()
        return model


def _get_synchronized_class(name: str, layer: nn.Module) -> type[nn.SyncBatchNorm]:
    if type(layer) in _PLAIN_CLASSES:
        return nn.SyncBatchNorm
    if type(layer).__module__.startswith("timm.") and type(layer).__name__ == "BatchNormAct2d":
        from timm.layers.norm_act import SyncBatchNormAct

        return SyncBatchNormAct
    raise UserError(
        f"trainer.sync_batchnorm=true cannot convert {name}, a {type(layer).__name__}. Set it to false, or freeze "
        "that layer."
    )
