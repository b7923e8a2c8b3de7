"""What a run says about its data before it trains, which is all that a dry run does."""

from collections.abc import Iterator

import numpy as np

from mmcl_bench.data.load import Dataset
from mmcl_bench.data.names import listed
from mmcl_bench.errors import UserError
from mmcl_bench.results.record import Record
from mmcl_bench.results.summary import plain_console
from mmcl_bench.scenarios.stream import Part
from mmcl_bench.training.hardware import is_first_process
from mmcl_bench.training.plan import Plan
from mmcl_bench.training.run import execute
from mmcl_bench.training.run_folder import new_record

PICTURE_NAME = "samples.png"
_MOST_TASKS_SHOWN = 20


def preview_and_execute(plan: Plan, quiet: bool = False) -> Record:
    console = plain_console(quiet=quiet or not is_first_process())
    console.print("\n".join(describe(plan)), end="\n\n")
    if not plan.settings.dry_run:
        return execute(plan, quiet=quiet)
    from mmcl_bench.training.sample_picture import draw_samples

    if is_first_process():
        try:
            plan.run_dir.mkdir(parents=True, exist_ok=True)
            draw_samples(plan.stream, plan.run_dir / PICTURE_NAME, plan.settings.seed)
        except OSError as error:
            raise UserError(f"Cannot write to {plan.run_dir}: {error.strerror}. Use another run_dir.") from error
    console.print(f"Dry run: nothing was trained. Samples of each task are in {plan.run_dir / PICTURE_NAME}")
    return new_record(plan).model_copy(update={"status": "interrupted"})


def describe(plan: Plan) -> Iterator[str]:
    settings, stream = plan.settings, plan.stream
    scored = settings.eval.split
    for dataset in plan.datasets:
        yield from _dataset(dataset, scored)
    encoders = ", ".join(_encoder(plan, modality) for modality in stream.outline.shapes)
    yield f"Backbone: {settings.backbone['name']}" + f" ({encoders})" * ("fusion" in settings.backbone)
    tasks = stream.outline.tasks
    yield f"{'task':>4} {'train':>9} {scored:>10} {'classes':>8}  name"
    for number, (task, train, test) in enumerate(
        zip(tasks[:_MOST_TASKS_SHOWN], stream.train, stream.test, strict=False), 1
    ):
        yield f"{number:>4} {len(train.rows):>9,} {len(test.rows):>10,} {len(task.classes) or '-':>8}  {task.name}"
    if len(tasks) > _MOST_TASKS_SHOWN:
        yield f"and {len(tasks) - _MOST_TASKS_SHOWN:,} more tasks"
    if len(stream.test) > 1 and all(part is stream.test[0] for part in stream.test):
        yield f"Note: every task is scored on the same {scored} samples, whose domains are not in the training data."
    if any(plan.left_out):
        yield "Note: {:,} training and {:,} {} samples are in none of these tasks.".format(*plan.left_out, scored)
    if empty := sum(map(_without_input, (*stream.train, *stream.test), [task.modalities for task in tasks] * 2)):
        yield f"Note: {empty:,} samples have none of their task's modalities, so their answers can only be guessed."


def _dataset(dataset: Dataset, scored: str) -> Iterator[str]:
    settings, train, test = dataset.settings, dataset.train, dataset.test
    source = f" from {settings.hub or settings.path}" * bool(settings.hub or settings.path)
    sizes = f"{len(train):,} training and {len(test):,} {scored} samples"
    yield f"Read {settings.name}{source}: {sizes}, to {settings.objective}"
    modalities = []
    for name, column in train.columns.items():
        size = "x".join(map(str, column.values.shape[1:]))
        size = f"{settings.audio_seconds:g} s at {settings.sample_rate:,} Hz" if name == "audio" else size
        gaps = sum(int((table.columns[name].index < 0).sum()) for table in (train, test))
        details = ", ".join(filter(None, [size, f"missing in {gaps:,} samples" * bool(gaps)]))
        modalities.append(name + f" ({details})" * bool(details))
    yield f"  Modalities: {', '.join(modalities)}"
    classes = [train.class_names[label] for label in np.unique(train.labels)] if train.class_names else []
    for title, names in (("Classes", classes), ("Domains", np.unique(train.domains[train.domains != ""]).tolist())):
        if names:
            yield f"  {title} ({len(names):,}): {listed(names)}"
    yield from (f"  Note: {note}" for note in dataset.notes)


def _encoder(plan: Plan, modality: str) -> str:
    backbone = plan.settings.backbone
    node = backbone.get(modality if modality in ("image", "audio", "text") else "features") or {}
    return f"{modality}: {node.get('pretrained') or str(node.get('_target_')).rpartition('.')[2]}"


def _without_input(part: Part, modalities: list[str]) -> int:
    return int(np.all([part.table.columns[name].index[part.rows] < 0 for name in modalities], axis=0).sum())
