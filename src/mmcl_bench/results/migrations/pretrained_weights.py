"""Format 1 keyed weights by the name as typed, had no `revision` keys, and let dual encoders truncate texts."""

from typing import Any

_PACKAGE = "mmcl_bench.models.pretrained."


def migrate_record(record: dict[str, Any]) -> None:
    backbone, provenance = record["config"].get("backbone", {}), record["provenance"]
    nodes = {"backbone": backbone}
    if "fusion" in backbone:
        modalities = {modality for task in record["tasks"] for modality in task["modalities"]}
        nodes = {f"backbone.{modality}": backbone[modality] for modality in modalities if modality in backbone}
    versions = provenance.get("weights", {})
    provenance["weights"] = {
        key: versions[name] for key, node in nodes.items() if (name := str(node.get("pretrained"))) in versions
    }
    for node in nodes.values():
        if node.get("_target_", "").startswith(_PACKAGE):
            node.setdefault("revision", None)
    if backbone.get("_target_") == f"{_PACKAGE}dual.DualEncoder":
        backbone.setdefault("truncate_text", True)
