"""Format 1 runs made every array column of a table an input, and keep those inputs when they resume."""

from typing import Any

_NAMED_MODALITIES = {"image", "audio", "text", "features"}


def migrate_record(record: dict[str, Any]) -> None:
    dataset = record["config"]["dataset"]
    for part_name, settings in (dataset.get("parts") or {None: dataset}).items():
        columns = settings.get("columns") or {}
        if settings.get("_target_") != "mmcl_bench.data.readers.table.read" or columns.get("features") is not None:
            continue
        tasks = [task for task in record["tasks"] if task["name"] == part_name] or record["tasks"]
        modalities = {modality for task in tasks for modality in task["modalities"]}
        # A table's only input is still selected by default.
        if len(modalities) > 1 and modalities - _NAMED_MODALITIES - columns.keys():
            settings["all_arrays"] = True
