"""Claiming a run's folder, without ever overwriting another run."""

import json
import platform
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock, Timeout

from mmcl_bench.config.sources import digest_code, digest_current_files, get_user_files
from mmcl_bench.errors import UserError
from mmcl_bench.results.record import RECORD_NAME, Findings, Provenance, Record, load_record
from mmcl_bench.scenarios.missing import missing_rates
from mmcl_bench.training.checkpoints import Checkpoint, Checkpoints
from mmcl_bench.training.plan import Plan
from mmcl_bench.training.run_matching import (
    compare_code,
    compare_inputs,
    compare_settings,
    describe_superseded_run,
    find_explicit_keys,
    find_stored_runs,
)
from mmcl_bench.training.task_records import describe_tasks

_LOCK_SECONDS = 2
_PACKAGES = ("mmcl-bench", "torch", "pytorch-lightning", "torchmetrics", "hydra-core", "numpy")
_PRETRAINED_PACKAGES = ("transformers", "peft", "timm")


@contextmanager
def locked(run_dir: Path) -> Iterator[None]:
    """The operating system releases the lock when its process dies, however it dies."""
    lock = FileLock(run_dir / ".lock", timeout=_LOCK_SECONDS)
    try:
        run_dir.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise UserError(f"Another process is running in {run_dir}. Wait for it, or use another run_dir.") from error
    except OSError as error:
        raise UserError(f"Cannot write to {run_dir}: {error.strerror}. Use another run_dir.") from error
    try:
        yield
    finally:
        lock.release()


def finished_record(plan: Plan) -> Record | None:
    """This run's record, if it has finished. A folder that holds another run is refused."""
    if not (plan.run_dir / RECORD_NAME).is_file():
        return None
    try:
        record = load_record(plan.run_dir)
    except UserError as error:
        raise UserError(f"{error} Move it away to rebuild it from the checkpoints, or use another run_dir.") from error
    _refuse_other_run(plan, record)
    return record if record.status == "finished" else None


def starting_point(plan: Plan, say: Callable[[str], None]) -> tuple[Record, Checkpoint | None]:
    """The record to go on with, and the checkpoint to go on from."""
    if finished := finished_record(plan):
        finished.config["run_dir"] = str(plan.run_dir)  # the folder may have been moved
        return finished, None
    record = new_record(plan)
    earlier = load_record(plan.run_dir) if (plan.run_dir / RECORD_NAME).is_file() else None
    if checkpoint := Checkpoints(plan.run_dir).latest(say):
        saved = Record.model_validate_json(checkpoint["record"])
        _refuse_other_run(plan, saved)
        record = saved.model_copy(update={"config": record.config})
        if changes := compare_code(plan.settings, record):
            say(f"The code differs from when this run stopped: {'; '.join(changes[:5])}. The record lists both.")
            if record.provenance.initial_format == 1 and len(record.provenance.code) == 1:
                done = f"{len(record.matrix)} of {len(record.tasks)} tasks"
                record.notes.append(f"An earlier release trained and scored the first {done} of this run.")
            record.provenance.code.append("")  # `record_user_files` sets it
            record.provenance.user_files = digest_current_files(plan.settings, record.provenance.user_files)
        record_user_files(plan, record)
        if plan.stored_defaults:
            kept = ", ".join(f"{key}={json.dumps(value)}" for key, value in sorted(plan.stored_defaults.items()))
            say(f"Continuing with the run's stored settings in place of today's defaults: {kept}.")
    elif earlier:
        record.id = earlier.id
    elif plan.run_dir.parent == plan.settings.output_root:
        for run_dir, other in find_stored_runs(plan.settings.output_root, plan.name):
            if notice := describe_superseded_run(plan, run_dir, other):
                print(notice, file=sys.stderr, flush=True)  # also in a quiet run, such as a job of a parallel sweep
    return record, checkpoint


def record_user_files(plan: Plan, record: Record) -> None:
    """Add the user's files that the run has used so far to its provenance."""
    provenance = record.provenance
    provenance.user_files |= get_user_files(plan.settings)
    provenance.code[-1] = digest_code(provenance.user_files)


def _refuse_other_run(plan: Plan, record: Record) -> None:
    differences = compare_settings(plan.settings, record).describe_differences() or compare_inputs(plan, record)
    if not differences and record.status == "finished" and (changes := compare_code(plan.settings, record)):
        differences = [f"it was finished by other code ({', '.join(changes[:5])})"]
    if differences:
        raise UserError(f"{plan.run_dir} holds another run: {'; '.join(differences[:5])}. Use another run_dir.")


def new_record(plan: Plan) -> Record:
    stream = plan.stream
    names = _PACKAGES + (_PRETRAINED_PACKAGES if plan.weights else ())
    packages = {"python": platform.python_version()} | {name: version(name) for name in names}
    user_files = get_user_files(plan.settings)
    provenance = Provenance(
        code=[digest_code(user_files)],
        user_files=user_files,
        explicit_keys=find_explicit_keys(plan.settings),
        data=plan.data_fingerprint,
        packages=packages,
        weights=plan.weights,
        auxiliary=plan.auxiliary.fingerprints,
    )
    config = plan.settings.as_json() | {"run_dir": str(plan.run_dir)}
    return Record(
        id=uuid.uuid4().hex[:12],
        config=config,
        tasks=describe_tasks(stream),
        provenance=provenance,
        diagnostics=Findings(missing=missing_rates(stream)),
    )
