"""Format 1 had no automatic precision, and did not checkpoint the losses since the last logged mean."""

from typing import Any


def migrate_record(record: dict[str, Any]) -> None:
    precision = str(record["config"]["trainer"]["precision"])
    names = {"32": "32-true", "bf16": "bf16-mixed", "16": "16-mixed", "None": "32-true"}
    record["provenance"]["precision"] = names.get(precision, precision)


def migrate_checkpoint(checkpoint: dict[str, Any]) -> None:
    checkpoint["losses"] = {"pending": []}
