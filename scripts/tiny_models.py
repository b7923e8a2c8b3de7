"""Tiny models with random weights, saved as their publishers save the real ones."""

import json
from pathlib import Path
from typing import Any

import torch

SIZES: dict[str, Any] = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
VISION: dict[str, Any] = SIZES | {"image_size": 16, "patch_size": 4}
MARKERS = [
    "<pad>",
    "<|im_start|>",
    "</s>",
    "<fake_token_around_image>",
    "<global-img>",
    "<image>",
    "<end_of_utterance>",
]


def save_tokenizer(directory: Path) -> None:
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    alphabet = [*MARKERS, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({token: number for number, token in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.post_processor = processors.TemplateProcessing("$A <|im_start|>", special_tokens=[("<|im_start|>", 1)])
    tokenizer.add_special_tokens(MARKERS)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained(directory)


def save_tiny_models(root: Path) -> None:
    """Save one model for each pretrained backbone, in the directory `root / backbone name`."""
    import timm
    import transformers as hf

    text: dict[str, Any] = SIZES | {
        "vocab_size": 263,
        "max_position_embeddings": 48,
        "pad_token_id": 0,
        "eos_token_id": 1,
        "bos_token_id": 2,
    }
    language = text | {"model_type": "llama", "max_position_embeddings": 256, "initializer_range": 0.3}
    whisper: dict[str, Any] = {
        "d_model": 16,
        "encoder_layers": 3,
        "decoder_layers": 1,
        "encoder_attention_heads": 2,
        "decoder_attention_heads": 2,
        "encoder_ffn_dim": 32,
        "decoder_ffn_dim": 32,
    }
    token_ids: dict[str, Any] = {"image_token_id": 5, "pad_token_id": 0}
    torch.manual_seed(0)
    networks: dict[str, Any] = {
        "vit": hf.ViTForImageClassification(hf.ViTConfig(**VISION)),
        "dinov2": hf.Dinov2Model(hf.Dinov2Config(**VISION)),
        "minilm": hf.BertModel(hf.BertConfig(**text)),
        "whisper": hf.WhisperForConditionalGeneration(hf.WhisperConfig(**whisper)),
        "clip": hf.CLIPModel(hf.CLIPConfig(text_config=text, vision_config=VISION, projection_dim=8)),
        "siglip": hf.SiglipModel(hf.SiglipConfig(text_config=text, vision_config=VISION)),
        "smolvlm": hf.Idefics3ForConditionalGeneration(
            hf.Idefics3Config(text_config=language, vision_config=VISION, scale_factor=2, **token_ids)
        ),
    }
    for name, network in networks.items():
        network.save_pretrained(root / name)
        save_tokenizer(root / name)
        (root / name / "preprocessor_config.json").write_text(
            json.dumps({"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]})
        )
    hf.WhisperFeatureExtractor().save_pretrained(root / "whisper")
    timm.models._hub.save_for_hf(timm.create_model("test_resnet"), str(root / "timm"), safe_serialization=True)


def get_backbone_overrides(root: Path, name: str) -> list[str]:
    """Return the overrides that select the tiny backbone `name` under `root`, and default data that it accepts."""
    if name == "fusion":
        parts = {"image": "vit", "audio": "whisper", "text": "minilm"}
        return [
            "backbone=fusion",
            "encoder@backbone.image=vit",
            *(f"backbone.{modality}.pretrained={root / part}" for modality, part in parts.items()),
        ]
    modality = {"minilm": "text", "whisper": "audio"}.get(name, "image")
    data = ["scenario=gdil"] if name == "smolvlm" else [f"dataset.modalities=[{modality}]"]
    size = ["backbone.image_size=56"] * (name == "dinov2") + ["backbone.image_size=32"] * (name == "timm")
    return [f"backbone={name}", f"backbone.pretrained={root / name}", *data, *size]
