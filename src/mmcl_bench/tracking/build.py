"""Construction of the configured loggers."""

from contextlib import suppress
from functools import partial
from pkgutil import resolve_name

from mmcl_bench.config.components import factory
from mmcl_bench.config.settings import Component, Settings
from mmcl_bench.errors import UserError
from mmcl_bench.tracking.base import Tracker
from mmcl_bench.tracking.lightning import LightningTracker


def build_trackers(settings: Settings) -> list[Tracker]:
    """Return a tracker for each logger, or raise UserError for an invalid option. Nothing is opened or written."""
    return [_build_tracker(node, key) for key, node in settings.loggers.items()]


def _build_tracker(node: Component, key: str) -> Tracker:
    target = None
    with suppress(ImportError, AttributeError, SyntaxError, ValueError):  # `factory` reports an invalid target
        target = resolve_name(str(node.get("_target_")))
    # Not through `factory`: the type hints of some Lightning loggers name classes that exist only for type checkers.
    if isinstance(target, type) and hasattr(target, "log_metrics"):
        options = {name: value for name, value in node.items() if name != "_target_"}
        return LightningTracker(partial(target, **options), key)
    create_tracker = factory(node, key, pass_name=True)
    if not (isinstance(target, type) and issubclass(target, Tracker)):
        raise UserError(f"{key}._target_={node['_target_']} must be a subclass of pytorch_lightning.loggers.Logger.")
    try:
        return create_tracker()
    except TypeError as error:
        raise UserError(f"{key}: {error}. Add it to the logger's YAML file.") from error
