"""Statements that must accompany a run's score in every output."""

from collections.abc import Iterable

from mmcl_bench.results.record import Record

_MAX_LISTED_COUNT = 10


def format_percent(score: float | None) -> str:
    return "n/a" if score is None else f"{100 * score:z.1f}%"


def format_list(items: Iterable[object]) -> str:
    """Join the first items with commas, and count the remainder."""
    texts = [str(item) for item in items]
    omitted_count = len(texts) - _MAX_LISTED_COUNT
    return ", ".join(texts[:_MAX_LISTED_COUNT]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")


def count_test_rows(record: Record) -> int:
    return sum(task.test_size for task in record.tasks)


def has_unequal_test_sizes(record: Record) -> bool:
    """Return whether `final_accuracy`, which weights tasks by test size, can differ from `average_accuracy`."""
    return len({task.test_size for task in record.tasks}) > 1


def list_untested_classes(record: Record) -> list[str]:
    return sorted({name for task in record.tasks for name in task.untested_classes})


def describe_collapse(record: Record) -> str:
    """Return a clause that names `record.collapsed_tasks`, or an empty string if there are none."""
    tasks = record.collapsed_tasks
    return f"training collapsed to chance in task{'s' * (len(tasks) > 1)} {format_list(tasks)}" if tasks else ""


def describe_evaluation(record: Record) -> list[str]:
    """Return sentences on the evaluation data: its size, untested classes, overlap with training, and scorers."""
    split, row_count = record.config.get("eval", {}).get("split", "test"), count_test_rows(record)
    sentences = [f"Scored on {row_count:,} {split} row{'s' * (row_count != 1)}."]
    if untested := list_untested_classes(record):
        sentences.append(f"Classes with no {split} row ({len(untested):,}): {format_list(untested)}.")
    if overlap_size := sum(task.overlap_size for task in record.tasks):
        sentences.append(f"The inputs of {overlap_size:,} of the {split} rows also occur in the training split.")
    for scorer in sorted({task.scorer for task in record.tasks if task.scorer}):
        names = sorted(task.name for task in record.tasks if task.scorer == scorer)
        scope = "" if len(names) == len(record.tasks) else f" in {format_list(names)}"
        sentences.append(f"Scorer of generated answers{scope}: {scorer}.")
    return sentences


def list_caveats(record: Record) -> list[str]:
    """Return every sentence to print below one run's score."""
    sentences = describe_evaluation(record)
    if record.metrics_without_overlap is not None:
        accuracy = format_percent(record.metrics_without_overlap.get("average_accuracy"))
        sentences.append(f"Without the overlapping rows, average accuracy is {accuracy}.")
    if collapse := describe_collapse(record):
        sentences.append(
            f"Warning: {collapse}, so these scores do not measure the method. "
            "Lower optimizer.lr, or train for more steps."
        )
    return [*sentences, *record.notes]
