"""SmolVLM: a frozen image encoder whose tokens a language model reads before the question."""

from typing import Any

import torch
import torch.nn.functional as F
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from mmcl_bench.data.batch import Batch
from mmcl_bench.data.records import Array
from mmcl_bench.errors import UserError
from mmcl_bench.models.base import PAD, Model, StagedEncoder
from mmcl_bench.models.generation import decode_greedily, trimmed
from mmcl_bench.models.pretrained.loading import Tuning, load_network, load_tokenizer, stem_key, tokenize
from mmcl_bench.models.pretrained.pixels import Pixels
from mmcl_bench.models.pretrained.token_rows import TokenizingModule, TokenPadder
from mmcl_bench.models.pretrained.weights import Weights, locate_weights
from mmcl_bench.scenarios.stream import Outline

# The model's chat format around one unsplit image.
_BEFORE_IMAGE = "<|im_start|>User:<fake_token_around_image><global-img>"
_AFTER_IMAGE, _END, _REPLY = "<fake_token_around_image>", "<end_of_utterance>", "\nAssistant:"
_ANSWER_OVERHEAD = 3  # the leading space, the full stop and the end token


class _ImageTokens(StagedEncoder):
    def __init__(self, weights: Weights, network: Any, image_size: int | None) -> None:
        super().__init__()
        config = network.config
        self.width = config.text_config.hidden_size
        size = image_size or config.vision_config.image_size
        pixels_per_token = config.vision_config.patch_size * config.scale_factor
        self.pixels, self.token_count = Pixels.of(weights, size, pixels_per_token), (size // pixels_per_token) ** 2
        self.vision, self.connector = network.model.vision_model, network.model.connector
        for part in (self.vision, self.connector):
            Tuning(frozen=True, lora_rank=0, train_blocks=None).apply(part, [])
        self.stem_key = stem_key(weights, size)

    def stem(self, inputs: Tensor) -> Tensor:
        return self.connector(self.vision(self.pixels(inputs)).last_hidden_state)

    def rest(self, stem_output: Tensor) -> Tensor:
        return stem_output


class SmolVLM(Model, TokenizingModule):
    objectives = ("generate",)
    opening: Tensor
    empty_question: Tensor

    def __init__(
        self,
        outline: Outline,
        sample_rate: int,
        pretrained: str,
        image_size: PositiveInt | None,
        frozen: bool,
        lora_rank: NonNegativeInt,
        train_blocks: PositiveInt | None,
        instruction: str,
        max_question_tokens: PositiveInt | None,
        max_answer_tokens: PositiveInt | None,
        revision: str | None = None,
    ) -> None:
        super().__init__()
        if not all({"text"} <= set(task.modalities) <= {"image", "text"} for task in outline.tasks):
            raise UserError("smolvlm takes a question and an image, nothing else. Set dataset.modalities=[image,text].")
        weights = locate_weights(pretrained, revision)
        network = load_network(weights, "idefics3", "smolvlm")
        image_encoder = _ImageTokens(weights, network, image_size)
        self.encoders = nn.ModuleDict({"image": image_encoder})
        body = network.model.text_model
        self.language: Any = nn.ModuleDict({"body": body, "head": network.lm_head})
        Tuning(frozen, lora_rank, train_blocks).apply(self.language, list(body.layers), [body.norm])
        self.tokenizer, self.instruction = load_tokenizer(weights), instruction
        self.register_buffer("opening", torch.tensor(self._markers(_BEFORE_IMAGE)), persistent=False)
        [self.end] = self._markers(_END)
        self.before_question = self._markers(_AFTER_IMAGE)
        self.after_question = self._markers(f"{instruction}{_END}{_REPLY}")
        template = self.before_question + self.after_question
        self.register_buffer("empty_question", torch.tensor(template), persistent=False)
        self.context_length = body.config.max_position_embeddings - len(self.opening) - image_encoder.token_count
        self.question_padder = TokenPadder(
            "questions with their chat template",
            self.context_length,
            "backbone.max_question_tokens=N",
            max_question_tokens and max_question_tokens + len(template),
            len(self.after_question),
        )
        self.answer_padder = TokenPadder(
            "answers", self.context_length - len(template), "backbone.max_answer_tokens=N", max_answer_tokens
        )
        # A byte-level tokenizer makes at most one token of each byte.
        self.max_answer_tokens = min(
            max_answer_tokens or outline.max_answer_bytes + _ANSWER_OVERHEAD, self.answer_padder.model_limit
        )

    def _markers(self, text: str) -> list[int]:
        return self.tokenizer(text, add_special_tokens=False)["input_ids"]

    def _tokenize_user_texts(self, texts: list[str]) -> list[list[int]]:
        """A marker such as <image> in `texts` is plain text, not a special token."""
        return tokenize(self.tokenizer, texts, add_special_tokens=False, split_special_tokens=True)

    def _tokenize_questions(self, questions: list[str]) -> list[list[int]]:
        return [self.before_question + tokens + self.after_question for tokens in self._tokenize_user_texts(questions)]

    def _tokenize_answers(self, answers: list[str]) -> list[list[int]]:
        """Answers are capitalized and end in one full stop, so that training need not teach the model a new style."""
        styled = [f" {answer[:1].upper()}{answer[1:].removesuffix('.')}." for answer in answers]
        return [[*tokens, self.end] for tokens in self._tokenize_user_texts(styled)]

    def fit_token_rows(self, texts: list[str], answers: list[str]) -> list[str]:
        notes = self.answer_padder.fit(self._tokenize_answers(answers))
        # The question and the answer share the context. The answer's last token is never an input.
        self.question_padder.model_limit = self.context_length - self.answer_padder.min_width + 1
        return notes + self.question_padder.fit(self._tokenize_questions(texts))

    def prepare(self, modality: str, values: Array) -> Array:
        if modality == "answer":
            return self.answer_padder.pad(self._tokenize_answers(values.tolist()))
        if modality == "text":
            return self.question_padder.pad(self._tokenize_questions(values.tolist()))
        return values

    def _prompt(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Embeddings, and which are real. Padding goes before the question, so every prompt ends in the last column."""
        question = batch.inputs["text"]
        if "text" in batch.present:  # a placeholder row would be read as tokens, as many as the rows are wide
            empty = F.pad(self.empty_question, (0, question.shape[1] - len(self.empty_question)), value=PAD)
            question = torch.where(batch.present["text"][:, None], question, empty)
        question = trimmed(question)
        question = question.gather(1, (question != PAD).byte().argsort(dim=1, stable=True))
        parts = [self._embedded(self.opening.expand(len(batch), -1))]
        if "image" in batch.inputs:
            tokens = self.encoder("image")(batch.inputs["image"])
            present = batch.present.get("image", torch.ones(len(batch), dtype=torch.bool, device=batch.device))
            parts.append((tokens, present[:, None].expand(tokens.shape[:2])))
        return _joined(*parts, self._embedded(question))

    def _embedded(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        return self.language.body.embed_tokens(tokens.clamp(min=0)), tokens != PAD

    def _read(self, embeddings: Tensor, real: Tensor, cache: Any = None) -> Tensor:
        """Hidden states for the embeddings, which are the last columns of `real`. Padding takes up no position."""
        positions = (real.cumsum(1) - 1)[:, -embeddings.shape[1] :]
        options = {"attention_mask": real, "position_ids": positions, "cache": cache, "use_cache": cache is not None}
        return self.language.body(inputs_embeds=embeddings, **options).last_hidden_state

    def features(self, batch: Batch) -> Tensor:
        return self._read(*self._prompt(batch))[:, -1]

    def answer_logits(self, batch: Batch, answer: Tensor) -> Tensor:
        hidden = self._read(*_joined(self._prompt(batch), self._embedded(answer[:, :-1])))
        return self.language.head(hidden[:, -answer.shape[1] :])

    def generate(self, batch: Batch) -> Tensor:
        from transformers import DynamicCache

        cache = DynamicCache(config=self.language.body.config)
        prompt, real = self._prompt(batch)

        def advance(tokens: Tensor) -> Tensor:
            nonlocal real
            embeddings, new = self._embedded(tokens)
            real = torch.cat([real, new], dim=1)
            return self.language.head(self._read(embeddings, real, cache)[:, -1])

        return decode_greedily(
            self.language.head(self._read(prompt, real, cache)[:, -1]), advance, self.end, self.max_answer_tokens
        )

    def answer_texts(self, tokens: Tensor) -> list[str]:
        rows = [[token for token in row if token not in (PAD, self.end)] for row in tokens.tolist()]
        return [text.strip() for text in self.tokenizer.batch_decode(rows, skip_special_tokens=True)]


def _joined(*parts: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    embeddings, real = zip(*parts, strict=True)
    return torch.cat(embeddings, dim=1), torch.cat(real, dim=1)
