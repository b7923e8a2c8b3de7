"""Loading transformers' models, and choosing which of their weights train."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import torch
from torch import nn

from mmcl_bench.errors import UserError
from mmcl_bench.hashing import digest
from mmcl_bench.models.base import freeze, mark_reloadable
from mmcl_bench.models.linear import Linear
from mmcl_bench.models.pretrained.weights import Weights

_ATTENTION_INPUTS = ("q_proj", "v_proj", "query", "value", "qkv")


def load_network(weights: Weights, *model_types: str) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(weights.directory, trust_remote_code=False)
        if config.model_type not in model_types:
            raise UserError(
                f"{weights.directory} is a {config.model_type} model, but this backbone takes "
                f"{' or '.join(model_types)}."
            )
        loader: Any = (
            transformers.AutoModelForImageTextToText
            if config.model_type in ("idefics3", "smolvlm")
            else transformers.AutoModel
        )
        # Their pooler is unused, and absent from many checkpoints.
        options = {"add_pooling_layer": False} if config.model_type in ("vit", "bert") else {}
        # float32 whatever the files hold: bfloat16 is slow on most CPUs, and mixed precision is a setting.
        # On CUDA, transformers would otherwise download kernels from the Hub and run them.
        network, report = loader.from_pretrained(
            weights.directory, dtype=torch.float32, use_kernels=False, output_loading_info=True, **options
        )
    except UserError:
        raise
    except Exception as error:  # safetensors, JSON and transformers each have their own
        raise UserError(
            f"Cannot load the model in {weights.directory}: {' '.join(str(error).split())[:200]}"
        ) from error
    if report["missing_keys"]:  # transformers would fill them with random numbers
        raise UserError(
            f"{weights.directory} lacks the weights {min(report['missing_keys'])}. Download or save it again."
        )
    return network


def load_tokenizer(weights: Weights) -> Any:
    import transformers

    weights.download_if_missing("tokenizer.json", "vocab.*", "*.model")
    tokenizer = transformers.AutoTokenizer.from_pretrained(weights.directory, trust_remote_code=False)
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # without its files, transformers makes an empty one
        raise UserError(f"{weights.directory} has no tokenizer. Save the model's tokenizer there too.")
    return tokenizer


def tokenize(tokenizer: Any, texts: list[str], **options: Any) -> list[list[int]]:
    """Return the token ids of each of `texts`, without truncation or padding."""
    return tokenizer(texts, truncation=False, verbose=False, **options)["input_ids"] if texts else []


def stem_key(weights: Weights, *settings: object) -> str:
    return digest(weights.version, version("transformers"), version("timm"), *settings)


@dataclass(frozen=True)
class Tuning:
    frozen: bool
    lora_rank: int
    train_blocks: int | None

    def apply(self, network: nn.Module, blocks: Sequence[nn.Module], ends: Sequence[nn.Module] = ()) -> int | None:
        """Set what trains: nothing, LoRA in the last blocks, the last blocks and `ends`, or everything.

        Returns how many blocks come before the first that changes; None if everything does.
        """
        first = 0 if self.train_blocks is None else max(len(blocks) - self.train_blocks, 0)
        everything = not self.frozen and not self.lora_rank and self.train_blocks is None
        if everything:
            network.train()  # transformers loads models in evaluation mode
        else:
            freeze(network)
        if self.frozen:
            first = len(blocks)
        elif self.lora_rank:
            _add_lora(network, blocks[first:], self.lora_rank)
        else:
            for module in (*blocks[first:], *ends):
                module.requires_grad_(True)
        mark_reloadable(network)
        for module in network.modules():
            if type(module) is nn.Linear:
                module.__class__ = Linear
        return None if everything else first


def _add_lora(network: nn.Module, blocks: Sequence[nn.Module], rank: int) -> None:
    """On attention's query and value projections; in a network without attention, on its convolutions."""
    from peft import LoraConfig, inject_adapter_in_model

    inside = {module for block in blocks for module in block.modules()}
    layers = {name: module for name, module in network.named_modules() if module in inside}
    targets = [
        name
        for name, layer in layers.items()
        if isinstance(layer, nn.Linear) and name.rpartition(".")[2] in _ATTENTION_INPUTS
    ]
    targets = targets or [name for name, layer in layers.items() if isinstance(layer, nn.Conv2d) and layer.groups == 1]
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=targets), network)
