"""Keep the tokenizer, decoder positions and unscaled features that format 1 models were trained with."""

from typing import Any


def migrate_record(record: dict[str, Any]) -> None:
    modalities = {modality for task in record["tasks"] for modality in task["modalities"]}
    for name, node in record["config"]["backbone"].items():
        target = node.get("_target_") if isinstance(node, dict) else None
        # An encoder that the run did not use gets the current default.
        if target == "mmcl_bench.models.text.BagOfWords":
            node.setdefault("tokenizer", "alphanumeric" if "text" in modalities else "unicode")
        elif target == "mmcl_bench.models.decoder.ByteDecoder":
            node.setdefault("learned_positions", node["max_tokens"])
        elif target == "mmcl_bench.models.images.MLP" and name == "features":
            node.setdefault("standardize", modalities <= {"image", "audio", "text"})
