"""Construction of the learner, the data feeds and the callbacks of one run."""

import signal
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

import torch
from pytorch_lightning.utilities.exceptions import SIGTERMException
from rich.console import Console

from mmcl_bench.data.augment import AUGMENTATIONS
from mmcl_bench.data.records import Array
from mmcl_bench.data.table import Column
from mmcl_bench.errors import RunInterrupted
from mmcl_bench.evaluation.matrix import Evaluator
from mmcl_bench.models.feature_cache import FeatureCache
from mmcl_bench.models.pretrained.token_rows import fit_token_rows
from mmcl_bench.results.record import CACHE_PHASE, Record
from mmcl_bench.scenarios.feed import Feed, Prepare
from mmcl_bench.training.callbacks.diagnosing import Diagnosing, switches
from mmcl_bench.training.callbacks.gradients import GradientShares
from mmcl_bench.training.callbacks.logging import Logging
from mmcl_bench.training.callbacks.losses import LossWatch
from mmcl_bench.training.callbacks.progress import ProgressDisplay
from mmcl_bench.training.callbacks.saving import Saver
from mmcl_bench.training.callbacks.scoring import MatrixSnapshot
from mmcl_bench.training.checkpoints import Checkpoint
from mmcl_bench.training.hardware import Hardware
from mmcl_bench.training.learner import Learner
from mmcl_bench.training.loop import TaskCallback, TaskLoop
from mmcl_bench.training.plan import Plan
from mmcl_bench.training.signals import StopRequest


def train_stream(
    plan: Plan,
    record: Record,
    checkpoint: Checkpoint | None,
    hardware: Hardware,
    stop: StopRequest,
    console: Console,
    logging: Logging,
    callbacks: Sequence[TaskCallback],
) -> None:
    settings, stream, device = plan.settings, plan.stream, hardware.device
    learner = Learner(settings, plan.parts, stream.outline, device)
    provenance = record.provenance
    provenance.precision = hardware.resolve_precision(learner.model, provenance.precision)
    learner.uses_cuda_graphs = settings.train.cuda_graph and learner.is_capturable and hardware.supports_cuda_graphs
    provenance.device, provenance.threads, provenance.processes = (
        hardware.device_name,
        torch.get_num_threads(),
        hardware.processes,
    )

    saver = Saver(plan.run_dir, record, hardware, stop, settings.checkpoint.every_seconds)
    console.print(f"{plan.run_dir.name}: {len(record.tasks)} tasks on {provenance.device}")
    learner.meter.cost = record.cost.model_copy(deep=True)
    # Before resuming, which replays growth: a teacher must be copied from a model that already takes cached inputs.
    learner.shift_is_cached = not checkpoint or checkpoint["shift_is_cached"]  # as its memories were filled
    for note in fit_token_rows(learner.model, stream):
        console.print(note)
        if note not in record.notes:  # a resumed run has it already
            record.notes.append(note)
    train, test = _build_feeds(plan, learner, hardware, console)
    progress = ProgressDisplay(record, console)
    saver.also_saved["losses"] = losses = LossWatch(settings.log_every, [progress.on_loss, logging.on_loss])
    diagnosed: dict[str, torch.Tensor] = {}
    if checkpoint:
        saver.resume(learner, checkpoint)
        console.print(f"Resuming after {learner.position.task} tasks and {learner.position.step} steps.")
        diagnosed = checkpoint["diagnostics"]
        losses.load_state_dict(checkpoint["losses"])
        checkpoint.clear()
    evaluator = Evaluator(test, learner.objective, stream.outline.task_id_given, settings.eval.batch_size)
    saver.also_saved["diagnostics"] = diagnosing = Diagnosing(record, plan, learner, evaluator, hardware)
    diagnosing.load_state_dict(diagnosed)
    diagnostics: list[TaskCallback] = [diagnosing]
    if switches(plan).gradient_share and len(learner.model.encoders) > 1:
        diagnostics.append(GradientShares(record, logging.on_gradient_share))
    built_in = [losses, MatrixSnapshot(record, evaluator, hardware), *diagnostics, logging, progress, saver]
    try:
        with hardware.enter_capture_stream() if learner.uses_cuda_graphs else nullcontext():
            TaskLoop(learner, train, hardware, [*built_in, *callbacks]).run()
    except SIGTERMException as error:  # it arrived in the moment when Lightning's handler was installed
        raise RunInterrupted(signal.SIGTERM) from error


def _build_feeds(plan: Plan, learner: Learner, hardware: Hardware, console: Console) -> tuple[Feed, Feed]:
    settings, stream, device = plan.settings, plan.stream, hardware.device

    def announce(modality: str, count: int) -> None:
        learner.meter.cost.encoded_items += count
        console.print(f"Encoding {count:,} {modality} items, once for all runs.")

    def time_encoding(prepare: Prepare) -> Prepare:
        """The cache serves every run, so filling it is no part of this one's time."""

        def prepare_timed(modality: str, column: Column) -> Array:
            with learner.meter.timing(CACHE_PHASE) if modality in prepare.encodes else nullcontext():
                return prepare(modality, column)

        return replace(prepare, function=prepare_timed)

    conditions = f"{hardware.precision.precision} on {hardware.device_name}"
    cache = FeatureCache(
        settings.cache_dir / "features",
        device,
        hardware.precision.forward_context,
        conditions,
        announce,
        settings.backbone,
    )
    augmented = {AUGMENTATIONS[name][0] for name in settings.train.augment}
    # Each task has its own shifted images, and so many copies are worth keeping only of a whole encoder's features.
    encoders = learner.model.encoders
    trains = "image" in encoders and any(parameter.requires_grad for parameter in encoders["image"].parameters())
    shifted = {"image"} if stream.shift and (trains or not learner.shift_is_cached) else set()
    with learner.meter.timing("data"):
        with learner.meter.timing(CACHE_PHASE):
            learner.prepare = time_encoding(cache.attach(learner.to(device).model, augmented | shifted))
        train = Feed(stream, stream.train, learner.prepare, device)
        test = Feed(stream, stream.test, time_encoding(cache.preparer(learner.model, shifted)), device)
        test.prepare_columns()  # now, so that it is not timed as evaluation
        learner.context.auxiliary = plan.auxiliary.samples(learner.prepare, device)
        learner.meter.cost.auxiliary_bytes = plan.auxiliary.declared_bytes
    return train, test
