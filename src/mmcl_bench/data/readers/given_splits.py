"""Which of the splits that a user's data comes with are used."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from mmcl_bench.errors import UserError

TestSplit = Literal["auto", "test", "validation", "cut"]


@dataclass(frozen=True)
class GivenSplits:
    test: str | None  # the one that is scored
    notes: list[str]

    @staticmethod
    def of(found: Collection[str], wanted: TestSplit, where: object) -> "GivenSplits":
        if "train" not in found:
            raise UserError(f"{where} has no train split, only {' and '.join(sorted(found))}. Name one split train.")
        if wanted in ("test", "validation") and wanted not in found:
            raise UserError(f"dataset.test_split={wanted}, but {where} has only: {', '.join(sorted(found))}.")
        test = next((name for name in ("test", "validation") if name in found and wanted in ("auto", name)), None)
        notes = [f"The {name} split is not used." for name in sorted(set(found) - {"train", test})]
        return GivenSplits(test, notes + ["The validation split serves as the test split."] * (test == "validation"))

    def name_for(self, split: str) -> str | None:
        return split if split == "train" else self.test
