"""Load-time migration of records and checkpoints that an earlier release stored."""

from copy import deepcopy
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from mmcl_bench.results.identity import flatten, is_incidental


def _apply_migrations(function_name: str, *arguments: Any) -> None:
    for module in iter_modules(__path__):
        if migrate := getattr(import_module(f"{__name__}.{module.name}"), function_name, None):
            migrate(*arguments)


def migrate_record(record: Any) -> Any:
    """Return a parsed results.json in the current format."""
    if not (isinstance(record, dict) and record.get("format_version") == 1):
        return record
    record = deepcopy(record) | {"format_version": 2}
    try:
        stored = flatten(deepcopy(record["config"]))
        _apply_migrations("migrate_record", record)
        # Format 1 does not say which keys the user set, so any may be, except those that a migration has just written.
        unchanged = [key for key, value in flatten(record["config"]).items() if stored.get(key, ...) == value]
        explicit_keys = [key for key in unchanged if not is_incidental(key)]
        record["provenance"] |= {"initial_format": 1, "explicit_keys": explicit_keys}
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"the format 1 record is malformed: {error!r}") from error
    return record


def migrate_checkpoint(checkpoint: dict[str, Any]) -> None:
    """Convert a loaded checkpoint to the current format in place. Its record is migrated when it is parsed."""
    if checkpoint["format_version"] == 1:
        _apply_migrations("migrate_checkpoint", checkpoint)
        checkpoint["format_version"] = 2
