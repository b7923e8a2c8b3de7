"""Importing the training code quickly, in a process that is ours. This module imports no torch."""

import atexit
import gc
from functools import cache


@cache
def import_training() -> None:
    """Importing torch and Lightning makes a million lasting objects, which the collector would scan again and again."""
    gc.disable()
    import torch._dynamo  # noqa: F401  (the first optimizer would import it, with the collector on)

    import mmcl_bench.training.run  # noqa: F401

    gc.freeze()
    gc.enable()
    # Frozen objects are never finalized, and nanobind would report Triton's as leaked at exit.
    atexit.register(gc.unfreeze)
