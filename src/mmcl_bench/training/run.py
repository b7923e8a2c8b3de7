"""One run, from its plan to its finished record."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import torch

from mmcl_bench import ranks
from mmcl_bench.config.sources import track_user_code
from mmcl_bench.errors import RunInterrupted, UserError
from mmcl_bench.results.record import Record
from mmcl_bench.results.summary import plain_console
from mmcl_bench.training.assembly import train_stream
from mmcl_bench.training.callbacks.logging import log_finished_run, start_logging
from mmcl_bench.training.checkpoints import Checkpoint, Checkpoints
from mmcl_bench.training.compatibility import check_distributed
from mmcl_bench.training.cpu import cpu_settings
from mmcl_bench.training.hardware import Hardware
from mmcl_bench.training.launch import adapt_to_bound_gpus
from mmcl_bench.training.loop import TaskCallback
from mmcl_bench.training.method_notes import get_method_notes
from mmcl_bench.training.plan import Plan
from mmcl_bench.training.processes import all_processes
from mmcl_bench.training.run_folder import locked, record_user_files, starting_point
from mmcl_bench.training.signals import StopRequest
from mmcl_bench.training.watchdog import watch_ranks


def execute(plan: Plan, callbacks: Sequence[TaskCallback] = (), quiet: bool = False) -> Record:
    """Start, resume or skip the run. `callbacks` run after the built-in ones."""
    settings, stop = plan.settings, StopRequest()
    hardware = Hardware(adapt_to_bound_gpus(settings.trainer))
    if hardware.processes > 1:
        check_distributed(settings, plan.parts.methods)
    processes_per_node = max(hardware.processes // (settings.trainer.get("num_nodes") or 1), 1)
    threads = settings.threads or max(torch.get_num_threads() // processes_per_node, 1)
    with stop.listening(), cpu_settings(threads), all_processes(hardware, settings), ExitStack() as held:
        console = plain_console(quiet=quiet or ranks.index() > 0)

        def claim() -> tuple[Record, Checkpoint | None]:
            held.enter_context(locked(plan.run_dir))
            return starting_point(plan, console.print)

        record, checkpoint = ranks.on_first(claim)
        if record.status == "finished":
            console.print("This run has already finished.")
            log_finished_run(plan, record, console.print)
            return record
        logging = start_logging(plan, record, console.print)
        held.callback(logging.close)
        with (
            _recording_outcome(plan, record),
            watch_ranks(partial(_record_error, plan, record)),
            track_user_code(settings, partial(record_user_files, plan, record)),
        ):
            stop.stop_at_once()
            train_stream(plan, record, checkpoint, hardware, stop, console, logging, callbacks)
            record.notes += get_method_notes(plan, record)
    return record


@contextmanager
def _recording_outcome(plan: Plan, record: Record) -> Iterator[None]:
    try:
        yield
        record.status = "finished"
        ranks.on_first(lambda: _finish(plan, record))
    except (Exception, RunInterrupted) as error:
        _record_error(plan, record, error)
        raise


def _record_error(plan: Plan, record: Record, error: BaseException) -> None:
    interrupted = isinstance(error, RunInterrupted)
    record.status = "interrupted" if interrupted else "failed"
    record.error = None if interrupted else str(error) if isinstance(error, UserError) else repr(error)
    if ranks.index() == 0:
        with suppress(OSError):  # on a full disk, the record that is there stays
            record.save(plan.run_dir)


def _finish(plan: Plan, record: Record) -> None:
    record.save(plan.run_dir)
    checkpoints = Checkpoints(plan.run_dir)
    checkpoints.keep_only(checkpoints.paths()[-1:])
