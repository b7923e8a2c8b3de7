"""A run's result as terminal text."""

import sys
from io import TextIOWrapper
from statistics import fmean

from rich.console import Console

from mmcl_bench.results.caveats import format_percent, has_unequal_test_sizes, list_caveats
from mmcl_bench.results.metrics import HEADLINE
from mmcl_bench.results.record import Record

CAPTION_LABELS = {"bleu_4": "BLEU-4", "cider": "CIDEr"}
_MOST_TASKS_SHOWN = 20


def plain_console(quiet: bool = False) -> Console:
    """Prints text as it is: users' names are never read as markup."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name that the terminal cannot show must not end a run
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True, quiet=quiet)


def average_defined(row: list[float | None]) -> float | None:
    """Return the mean over the tasks that have a score in `row`."""
    scores = [score for score in row if score is not None]
    return fmean(scores) if scores else None


def summary(record: Record) -> str:
    """Return the matrix, the headline metrics and the caveats."""
    count = len(record.tasks)
    shown = sorted({round(k * (count - 1) / (_MOST_TASKS_SHOWN - 1)) for k in range(_MOST_TASKS_SHOWN)})
    rows = {"before": record.baseline} | {f"after {i + 1}": record.matrix[i] for i in shown if i < len(record.matrix)}
    rows |= {CAPTION_LABELS[name]: scores[-1] for name, scores in record.caption_scores.items()}
    part = f", for {len(shown)} of the {count}" if len(shown) < count else ""
    labels = dict(HEADLINE)
    if has_unequal_test_sizes(record):
        labels = {"average_accuracy": labels["average_accuracy"], "final_accuracy": "Final accuracy"} | labels
    if record.metrics["forgetting"] is None and record.metrics["forgetting_since_learned"] is not None:
        labels["forgetting_since_learned"] = "Lost since learned"  # the method cannot score a task before learning it
    return "\n".join(
        [
            f"Score (%) on each task's {record.config['eval']['split']} data{part}",
            f"{'task':<9}" + "".join(f"{j + 1:>6}" for j in shown),
            *(
                f"{name:<9}" + "".join(f"{format_percent(row[j]).rstrip('%'):>6}" for j in shown)
                for name, row in rows.items()
            ),
            "",
            *(f"{label:<19}{format_percent(record.metrics.get(key)):>7}" for key, label in labels.items()),
            *(
                f"{name.replace('_', ' ').capitalize():<19}{format_percent(average_defined(rows[-1])):>7}"
                for name, rows in record.directions.items()
            ),
            "",
            *list_caveats(record),
        ]
    )
