"""A pretrained transformer as an encoder, cut where its frozen part ends."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from mmcl_bench.data.records import Array
from mmcl_bench.hashing import digest
from mmcl_bench.models.base import PAD, StagedEncoder
from mmcl_bench.models.generation import trimmed
from mmcl_bench.models.pretrained.loading import Tuning, stem_key, tokenize
from mmcl_bench.models.pretrained.prefix_attention import Prefixed, accept_prefixes
from mmcl_bench.models.pretrained.token_rows import TokenizingModule, TokenPadder
from mmcl_bench.models.pretrained.weights import Weights
from mmcl_bench.models.prompting import Prompt, Promptable, with_tokens, without_tokens

_MAX_STATIC_WIDTH = 64  # on an accelerator, rows up to this width keep their padding, which saves a synchronization


class Tower(StagedEncoder, Promptable):
    """Subclasses say how their network embeds, where its blocks are, and how it pools."""

    network: Any
    requires_mask_argument = True  # even if it is None
    checkpoints_activations = False  # store only each block's input, and recompute the block in the backward pass

    def set_up(self, weights: Weights, network: nn.Module, tuning: Tuning, *preprocessing: object) -> None:
        self.network, self.frozen = network, tuning.frozen
        cut = tuning.apply(network, list(self.blocks()), self.ends())
        self.cut = cut or 0
        # With no block in the stem, a cache would be larger than the data and save next to nothing.
        self.stem_key = stem_key(weights, type(self).__name__, cut, self.frozen, *preprocessing) if cut else None

    @abstractmethod
    def embed(self, inputs: Tensor) -> Tensor: ...

    @abstractmethod
    def blocks(self) -> nn.ModuleList: ...

    @abstractmethod
    def ends(self) -> Sequence[nn.Module]:
        """The layers after the blocks."""

    @abstractmethod
    def pool(self, hidden: Tensor, real: Tensor | None) -> Tensor:
        """`real` marks the positions that are not padding."""

    def attention_mask(self, real: Tensor | None) -> Tensor | None:
        return None if real is None else real[:, None, None]

    def through(self, blocks: slice, hidden: Tensor, real: Tensor | None = None) -> Tensor:
        mask, prefixes = self.attention_mask(real), self.prompt.prefixes if self.prompt else {}
        for number, block in list(enumerate(self.blocks()))[blocks]:
            block_mask = Prefixed(mask, prefixes[number]) if number in prefixes else mask
            arguments = (hidden,) if block_mask is None and not self.requires_mask_argument else (hidden, block_mask)
            if self.checkpoints_activations and torch.is_grad_enabled():
                # The parameters are bound now, because a caller's `functional_call` has ended by the backward pass.
                parameters = dict(block.named_parameters())
                hidden = checkpoint(_call_with_parameters, block, parameters, *arguments, use_reentrant=False)
            else:
                hidden = block(*arguments)
        return hidden

    def sequence(self, inputs: Tensor) -> tuple[Tensor, Tensor | None]:
        """The first block's input, and which of its positions are real."""
        return self.embed(inputs), None

    def stem(self, inputs: Tensor) -> Tensor:
        hidden = self.through(slice(self.cut), self.embed(inputs))
        return self.pool(hidden, None) if self.frozen else hidden

    def rest(self, stem_output: Tensor) -> Tensor:
        return stem_output if self.frozen else self.pool(self.through(slice(self.cut, None), stem_output), None)

    def accept_prompts(self) -> None:
        """For a frozen tower, before the feature cache is attached."""
        self.keeps_inputs, self.depth = True, len(self.blocks())
        self.token_width = accept_prefixes(self.blocks())

    def forward(self, inputs: Tensor) -> Tensor:
        if self.prompt:
            return self._prompted(self._unpacked(inputs), self.prompt)
        return self.packing.features(inputs) if self.packing and self.packing.holds(inputs) else super().forward(inputs)

    def mean_token(self, inputs: Tensor) -> Tensor:
        """Of the first block's input."""
        hidden, real = self.sequence(self._unpacked(inputs))
        return (hidden.flatten(0, 1) if real is None else hidden[real]).float().mean(0)

    def _unpacked(self, inputs: Tensor) -> Tensor:
        return self.packing.items(inputs) if self.packing and self.packing.holds(inputs) else inputs

    def _prompted(self, inputs: Tensor, prompt: Prompt) -> Tensor:
        hidden, real = self.sequence(inputs)
        if prompt.tokens is None:
            return self.pool(self.through(slice(None), hidden, real), real)
        added = torch.ones_like(prompt.tokens[..., 0], dtype=torch.bool)
        longer = None if real is None else with_tokens(real, added)
        hidden = self.through(slice(None), with_tokens(hidden, prompt.tokens), longer)
        hidden, at_prompt = without_tokens(hidden, added.shape[1])
        if not prompt.read_tokens:
            return self.pool(hidden, real)
        # Each as a sequence of its own, so that it passes the layers after the blocks whatever the pooling.
        return self.pool(at_prompt.flatten(0, 1)[:, None], added.reshape(-1, 1)).unflatten(0, added.shape).mean(1)


def _call_with_parameters(module: nn.Module, parameters: dict[str, Tensor], *arguments: Any) -> Tensor:
    return torch.func.functional_call(module, parameters, arguments)


class TextTower(Tower, TokenizingModule):
    tokenizer: Any
    padder: TokenPadder

    def fit_token_rows(self, texts: list[str], answers: list[str]) -> list[str]:
        notes = self.padder.fit(tokenize(self.tokenizer, texts))
        if self.stem_key and not self.frozen:  # cached hidden states are as wide as the token rows
            self.stem_key = digest(self.stem_key, self.padder.min_width)
        return notes

    def prepare(self, values: Array) -> Array:
        return self.padder.pad(tokenize(self.tokenizer, values.tolist()))


class PaddedTextTower(TextTower):
    """For texts of different lengths. The stem's output has one more channel, which is 1 at padding."""

    def sequence(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        tokens = inputs[:, : _get_batch_length(inputs != PAD, inputs)]
        return self.embed(tokens.clamp(min=0)), tokens != PAD

    def stem(self, inputs: Tensor) -> Tensor:
        hidden, real = self.sequence(inputs)
        hidden = self.through(slice(self.cut), hidden, real)
        if self.frozen:
            return self.pool(hidden, real)
        return torch.cat(
            [F.pad(hidden, (0, 0, 0, inputs.shape[1] - real.shape[1])), (inputs == PAD)[..., None]], dim=-1
        )

    def rest(self, stem_output: Tensor) -> Tensor:
        if self.frozen:
            return stem_output
        real = stem_output[..., -1] == 0
        length = _get_batch_length(real, stem_output[:, 0])
        hidden, real = stem_output[:, :length, :-1], real[:, :length]
        return self.pool(self.through(slice(self.cut, None), hidden, real), real)


def _get_batch_length(real: Tensor, values: Tensor) -> int:
    """Return the number of columns of the (N, L) mask `real` to compute.

    A row whose (N, K) `values` are all 0 is the placeholder of an absent text, and does not lengthen the batch.
    """
    return trimmed(real & values.any(1, keepdim=True), False, _MAX_STATIC_WIDTH).shape[1]
