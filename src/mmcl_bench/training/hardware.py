"""The device, precision and processes of a run, and a Lightning Trainer for each phase on them."""

import inspect
import logging
import os
import platform
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import pytorch_lightning as pl
import torch
from lightning_fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
)
from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning.plugins import MixedPrecision
from pytorch_lightning.strategies import DDPStrategy, SingleDeviceStrategy
from torch import nn
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from mmcl_bench.errors import UserError
from mmcl_bench.training.launch import detect_launcher
from mmcl_bench.training.learner import Learner
from mmcl_bench.training.precision import autocast_encoders, choose_precision
from mmcl_bench.training.sync_batchnorm import InPlaceSyncBatchNorm

_FIXED: dict[str, Any] = {
    "max_epochs": 1,  # a phase is one Lightning epoch
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "use_distributed_sampler": False,
    "num_sanity_val_steps": 0,
}
_ALLOWED = (
    "accelerator", "devices", "num_nodes", "strategy", "precision", "gradient_clip_val",
    "sync_batchnorm", "deterministic", "benchmark", "detect_anomaly", "profiler",
)  # fmt: skip
_PRECISIONS = {alias: name for name in ("32-true", "bf16-mixed", "16-mixed") for alias in (name, name.split("-")[0])}
_PRECISIONS["auto"] = "32-true"  # until the model is built


class Hardware:
    def __init__(self, arguments: dict[str, Any]) -> None:
        _quieten_lightning()
        self._is_precision_automatic = arguments.get("precision") == "auto"
        self._arguments = _checked(arguments)
        self._sync_batchnorm = self._arguments.pop("sync_batchnorm", False)
        self._environment: ClusterEnvironment = _OneProcess()
        self.processes = 1
        try:
            probe = pl.Trainer(**self._arguments, **_FIXED, plugins=[self._environment])
        except (MisconfigurationException, ValueError, TypeError, RuntimeError) as error:
            raise UserError(f"Lightning refused the trainer.* settings: {' '.join(str(error).split())}") from error
        self.processes_here, self.processes = probe.num_devices, probe.num_devices * probe.num_nodes
        self.precision = probe.precision_plugin  # shared by all phases, because it holds float16's loss scale
        del self._arguments["precision"]
        self.device = probe.strategy.root_device
        if self.processes == 1:
            probe.strategy.accelerator.setup_device(self.device)  # type: ignore[union-attr]  # hooks run before any fit
        if not torch.cuda.is_available():
            # Lightning sets this, and every optimizer step would then search the disk for the missing NVML library.
            os.environ.pop("PYTORCH_NVML_BASED_CUDA_CHECK", None)

    @property
    def device_name(self) -> str:
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        return f"{self.device.type} ({platform.machine()}, {torch.backends.cpu.get_cpu_capability()})"

    def resolve_precision(self, model: nn.Module, recorded: str) -> str:
        """Settle `trainer.precision=auto`, and return the precision. A resumed run keeps its `recorded` one."""
        if self._is_precision_automatic and (recorded or choose_precision(model, self.device)) == "bf16-mixed":
            self.precision = MixedPrecision("bf16-mixed", self.device.type)
        return self.precision.precision

    def enter_evaluation_precision(self, learner: Learner) -> AbstractContextManager[None]:
        """Mixed precision for the encoders and for decoding text; heads and similarities stay in float32."""
        if self.precision.precision == "32-true" or learner.context.outline.objectives == {"generate"}:
            return self.precision.forward_context()
        return autocast_encoders(learner, self.precision)

    @property
    def supports_cuda_graphs(self) -> bool:
        """A loss scaler reads gradients on the host, and an anomaly check or a dispatch mode would see no replay."""
        is_observed = self._arguments.get("detect_anomaly") or is_in_torch_dispatch_mode()
        is_scaled = self.precision.precision == "16-mixed"
        return self.device.type == "cuda" and self.processes == 1 and not is_observed and not is_scaled

    @contextmanager
    def enter_capture_stream(self) -> Iterator[None]:
        """The default stream cannot be captured, and autograd ties each parameter to its first stream."""
        outer, stream = torch.cuda.current_stream(self.device), _get_capture_stream(self.device)
        stream.wait_stream(outer)
        try:
            with torch.cuda.stream(stream):
                yield
        finally:
            outer.wait_stream(stream)

    def trainer(self, callbacks: Sequence[pl.Callback]) -> pl.Trainer:
        strategy: Any = _ResidentStrategy(self.device)
        plugins: list[Any] = [self._environment, self.precision]
        if self.processes > 1:
            # Memories are buffers too: broadcasting them in every step would be slow, and they agree already.
            strategy = DDPStrategy(find_unused_parameters=True, forward_sync_buffers=False)
            if self._sync_batchnorm:
                plugins.append(InPlaceSyncBatchNorm())
        return pl.Trainer(**self._arguments, **_FIXED, strategy=strategy, plugins=plugins, callbacks=list(callbacks))

    @contextmanager
    def joined(self, environment: ClusterEnvironment) -> Iterator[None]:
        """One process group for all phases."""
        self._environment = environment
        strategy = self.trainer([]).strategy
        strategy.setup_environment()
        self.device = strategy.root_device
        try:
            yield
        finally:
            torch.distributed.destroy_process_group()


def is_first_process() -> bool:
    launcher = detect_launcher()
    return launcher is None or launcher.global_rank() == 0


class _ResidentStrategy(SingleDeviceStrategy):
    def teardown(self) -> None:
        """Lightning would copy the model, the method's state and the optimizer to the CPU after every phase."""


@cache
def _get_capture_stream(device: torch.device) -> torch.cuda.Stream:
    """One for the process, because the allocator caches memory for each stream apart."""
    return torch.cuda.Stream(device)


class _OneProcess(LightningEnvironment):
    """Given explicitly, or Lightning would detect SLURM and take over its signals and its requeueing."""

    def local_rank(self) -> int:
        return 0

    def node_rank(self) -> int:
        return 0


def _checked(arguments: dict[str, Any]) -> dict[str, Any]:
    arguments = {key: value for key, value in arguments.items() if value not in (None, _FIXED.get(key))}
    for key in arguments.keys() - set(_ALLOWED):
        if key not in inspect.signature(pl.Trainer).parameters:
            raise UserError(
                f"trainer.{key} is not an argument of Lightning's Trainer. You can set: {', '.join(_ALLOWED)}."
            )
        raise UserError(f"trainer.{key} would interfere with the loop over tasks. Use the train.* keys or logger.")
    if (strategy := arguments.pop("strategy", "auto")) not in ("auto", "ddp"):
        raise UserError(f"trainer.strategy={strategy} is not supported. Set trainer.devices, and DDP is used.")
    limit = arguments.pop(
        "gradient_clip_val", 0
    )  # Lightning clips only under automatic optimisation; the Learner does it
    if not isinstance(limit, int | float) or limit < 0:
        raise UserError(f"trainer.gradient_clip_val={limit!r}: give a positive number, or null.")
    if (precision := _PRECISIONS.get(str(arguments.get("precision", 32)))) is None:
        raise UserError(
            f"trainer.precision={arguments['precision']} is not supported. Use auto, 32-true, bf16-mixed or 16-mixed."
        )
    return arguments | {"precision": precision}


def _quieten_lightning() -> None:
    """Its banners and tips would repeat for every phase."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for message in (
        ".*does not have many workers",
        ".*module.s. in eval mode",
        ".*LeafSpec",
        ".*srun. command is available",
        "GPU available but not used",
    ):
        warnings.filterwarnings("ignore", message)
