"""Rerun the published tables and print our numbers beside them. Finished runs are not repeated.

usage: python scripts/reproduce.py [--experiments seq_mnist] [--methods ewc er] [--jobs 2] [data_root=DIR ...]

A row is reproduced when the mean of seeds 0 to 4 is within 2 points of the published mean, or within the 95%
t-interval of the difference, and a published gain over finetune of 10 points or more shows in the paired seeds.
"""

import argparse
import sys
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy import stats

from mmcl_bench import api

SEEDS = range(5)
PUBLISHED: dict[str, dict[str, dict[str, float]]] = {
    # van de Ven and Tolias (2019), means of 20 seeds. ER is read from a plot in the later version, to about a point.
    "split_mnist": {
        "finetune": {"til": 85.2, "dil": 57.3, "cil": 19.9},
        "ewc": {"til": 98.6, "dil": 64.0, "cil": 20.0},
        "si": {"til": 99.1, "dil": 63.8, "cil": 20.0},
        "lwf": {"til": 99.6, "dil": 71.0, "cil": 24.2},
        "er": {"til": 99.0, "dil": 94.0, "cil": 89.0},
        "dgr": {"til": 99.5, "dil": 95.7, "cil": 90.8},
        "icarl": {"cil": 94.6},
        "joint": {"til": 99.6, "dil": 98.4, "cil": 97.9},
    },
    # Buzzega et al. (2020), with a memory of 500.
    "seq_mnist": {"finetune": {"cil": 19.6}, "agem": {"cil": 46.7}, "er": {"cil": 86.1}, "derpp": {"cil": 91.0}},
}


class Row(NamedTuple):
    experiment: str
    method: str
    scenario: str

    @property
    def published(self) -> float:
        return PUBLISHED[self.experiment][self.method][self.scenario]

    @property
    def base(self) -> "Row":
        return self._replace(method="finetune")


def chosen_rows(experiments: list[str], methods: list[str] | None) -> list[Row]:
    """Each comes after the finetune row that it is paired with."""
    rows = [
        Row(experiment, method, scenario)
        for experiment in experiments
        for method, scores in PUBLISHED[experiment].items()
        for scenario in scores
    ]
    asked = {row for row in rows if methods is None or row.method in methods}
    return [row for row in rows if row in asked or row in {other.base for other in asked}]


def accuracy(row: Row, seed: int, overrides: list[str]) -> float:
    chosen = [f"{key}={value}" for key, value in row._asdict().items()]
    budget = ["memory_budget=2000"] if row.method == "icarl" else []  # the published iCaRL run stores more than ER
    record = api.run([*chosen, *budget, f"seed={seed}", "logger=none", "threads=1", *overrides], quiet=True)
    score = 100 * (record.metrics["average_accuracy"] or 0)
    print(*row, f"seed {seed}: {score:.2f}", file=sys.stderr, flush=True)
    return score


def half_width(values: np.ndarray) -> float:
    """Of the 95% t-interval of the mean. The published mean is taken as exact, which only narrows it."""
    return float(stats.sem(values) * stats.t.ppf(0.975, len(values) - 1))


def verdict(row: Row, values: np.ndarray, gain: np.ndarray) -> str:
    if abs(values.mean() - row.published) > max(2, half_width(values)):
        return "no"
    gain_shows = row.published - row.base.published < 10 or gain.mean() > half_width(gain)
    return "yes" if gain_shows else "no: the gain is uncertain"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--experiments", nargs="+", choices=PUBLISHED, default=list(PUBLISHED))
    parser.add_argument("--methods", nargs="+", choices=sorted(set().union(*PUBLISHED.values())))
    parser.add_argument("--jobs", type=int, default=-1, help="runs at once, one thread each; default: one a core")
    arguments = parser.parse_args()
    rows = chosen_rows(arguments.experiments, arguments.methods)
    if not rows:
        parser.error("those experiments have no published score for those methods")
    scores = Parallel(arguments.jobs)(
        delayed(accuracy)(row, seed, arguments.overrides) for seed in SEEDS for row in rows
    )
    ours = dict(zip(rows, np.reshape(scores, (len(SEEDS), -1)).T, strict=True))

    print("| Experiment | Method | Scenario | Ours | Published | Paired gain over finetune | Reproduced |")
    print("|---" * 7 + "|")
    verdicts = []
    for row, values in ours.items():
        gain = values - ours[row.base]
        verdicts.append(verdict(row, values, gain))
        gained = "" if row == row.base else f"{gain.mean():+z.1f} ± {half_width(gain):.1f}"
        measured = f"{values.mean():.1f} ± {half_width(values):.1f}"
        print("|", " | ".join([*row, measured, str(row.published), gained, verdicts[-1]]), "|")
    return int(set(verdicts) != {"yes"})


if __name__ == "__main__":
    sys.exit(main())
