"""Running every check, and the verdict on each."""

import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from mmcl_bench.audit.invariants import INVARIANTS, Broken, NotApplicable, no_leak
from mmcl_bench.audit.lab import Lab
from mmcl_bench.config.settings import Settings
from mmcl_bench.config.sources import PACKAGE
from mmcl_bench.data.samples import LeakError
from mmcl_bench.errors import UserError


@dataclass(frozen=True)
class Verdict:
    number: int
    invariant: str
    outcome: Literal["passed", "failed", "not applicable"]
    detail: str

    def __str__(self) -> str:
        outcome = self.outcome.upper() if self.outcome == "failed" else self.outcome
        return f"{self.number}. {self.invariant}: {outcome} ({self.detail})"


def audit(settings: Settings) -> Iterator[Verdict]:
    with TemporaryDirectory(prefix="mmcl-audit-") as folder:
        lab, leak = Lab(settings, Path(folder)), None
        try:
            _ = lab.reference  # any other error here is the method's or the user's, and ends the audit
        except LeakError as error:
            leak = str(error)
        for number, (name, check) in enumerate(INVARIANTS.items(), start=1):
            try:
                if leak:
                    raise Broken(leak) if check is no_leak else NotApplicable("the run stops at the leak")
                yield Verdict(number, name, "passed", check(lab))
            except NotApplicable as reason:
                yield Verdict(number, name, "not applicable", str(reason))
            except (Broken, UserError) as evidence:
                yield Verdict(number, name, "failed", str(evidence))
            except Exception as crash:  # the plain run works, so it is this check's conditions that break it
                yield Verdict(number, name, "failed", f"it crashes under this check: {crash!r}{_place(crash)}")


def _place(crash: Exception) -> str:
    """The last line of a method's own code that ran."""
    frames = traceback.extract_tb(crash.__traceback__)
    own = [f for f in frames if "site-packages" not in f.filename and not f.filename.startswith(str(PACKAGE))] or frames
    return f" at {Path(own[-1].filename).name}:{own[-1].lineno}"
