"""The earliest format 1 runs have no diagnostics, and kept shifted images rather than their features in memories."""

from typing import Any


def migrate_record(record: dict[str, Any]) -> None:
    # Later runs list the missing rates of every task. Diagnostics cannot start midway: they compare with the start.
    if not record.get("diagnostics", {}).get("missing"):
        disabled = dict.fromkeys(("modalities", "gradient_share", "alignment", "routing"), False)
        record["config"]["diagnostics"] = record["config"].get("diagnostics", {}) | disabled


def migrate_checkpoint(checkpoint: dict[str, Any]) -> None:
    checkpoint.setdefault("diagnostics", {})
    checkpoint.setdefault("shift_is_cached", False)
