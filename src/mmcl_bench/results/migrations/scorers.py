"""Format 1 runs scored every generated answer with `vqa`, and go on doing so when they resume."""

from typing import Any


def migrate_record(record: dict[str, Any]) -> None:
    generating_tasks = [task for task in record["tasks"] if task["objective"] == "generate"]
    for task in generating_tasks:
        task["scorer"] = "vqa"
    dataset = record["config"]["dataset"]
    for settings in (dataset, *(dataset.get("parts") or {}).values()):
        if settings.get("objective") == "generate":
            settings["scorer"] = "vqa"
        settings.setdefault("scorer", "auto")
