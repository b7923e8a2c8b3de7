"""Streams of several data sets: each part is a data set's own config, with the stream's settings over it."""

from collections.abc import Callable, Mapping
from typing import Any

from mmcl_bench.config.settings import Decoding
from mmcl_bench.errors import UserError

_INHERITED_IF_SET = ("max_per_class", "max_test_per_class", "image_range")


def resolve_parts(stream: dict[str, Any], config_of: Callable[[str], dict[str, Any]]) -> None:
    """`parts` is a list of data set names, or maps each task's name to its options; `dataset` picks the data set."""
    given = stream["parts"]
    if isinstance(given, list) and all(isinstance(name, str) for name in given) and len(set(given)) == len(given):
        given = dict.fromkeys(given)
    if (
        not isinstance(given, Mapping)
        or len(given) < 2
        or not all(isinstance(part, Mapping | None) for part in given.values())
    ):
        raise UserError("dataset.parts needs two or more different data sets, as in dataset.parts=[eurosat,cifar10].")
    if stream["path"] or stream["revision"] or stream["modalities"] or stream["keep_classes"]:
        raise UserError(
            "A stream takes path, revision, modalities and keep_classes for each part, as +dataset.parts.NAME.path=DIR."
        )
    inherited = {key: stream[key] for key in _INHERITED_IF_SET if stream[key] is not None}
    shared = {key: stream[key] for key in (*Decoding.model_fields, "split_seed")}  # one batch may mix the parts
    del shared["image_range"]  # it describes a part's files, not the decoded shape
    stream["parts"] = {}
    for name, options in given.items():
        own = dict(options or {})
        base = config_of(own.pop("dataset", name))
        if base["parts"]:
            raise UserError(f"dataset.parts.{name} is a stream itself. List its parts instead.")
        stream["parts"][name] = base | own | inherited | shared | {"name": name}
    stream["order"] = list(given)  # a mapping's order is not part of a run's identity; a list's is
