"""Running variations of the audited run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import torch

from mmcl_bench.audit.probe import Interrupter, Probe
from mmcl_bench.audit.setup import small_plan
from mmcl_bench.config.settings import Settings
from mmcl_bench.errors import RunInterrupted
from mmcl_bench.results.record import Record
from mmcl_bench.training.plan import Parts, Plan
from mmcl_bench.training.run import execute
from mmcl_bench.training.state import sha256

FINETUNE = {"name": "finetune", "_target_": "mmcl_bench.methods.baselines.Finetune"}


@dataclass
class Trial:
    record: Record
    probe: Probe

    @property
    def weights(self) -> list[str]:
        return [after.weights for after in self.probe.after.values()]

    def difference(self, other: "Trial") -> str | None:
        """The first way in which two runs that should be the same are not."""
        for task, (ours, theirs) in enumerate(zip(self.weights, other.weights, strict=True), start=1):
            if ours != theirs:
                return f"the weights differ after task {task}"
        if self.record.matrix != other.record.matrix or not self.answers_like(other):
            return "the predictions differ"
        return None

    def answers_like(self, other: "Trial") -> bool:
        ours, theirs = (trial.probe.after[max(trial.probe.after)].outputs for trial in (self, other))
        return all(a is b if a is None or b is None else torch.equal(a, b) for a, b in zip(ours, theirs, strict=True))

    def shares_weights_with(self, other: "Trial") -> bool:
        """On the parts that both models have."""
        ours, theirs = (trial.probe.learner.model.state_dict() for trial in (self, other))
        return all(sha256({"": ours[key]}) == sha256({"": theirs[key]}) for key in ours.keys() & theirs.keys())


class Lab:
    def __init__(self, settings: Settings, folder: Path) -> None:
        self.settings, self.folder = settings, folder
        self.plan = small_plan(settings)
        self._numbers = count()

    @cached_property
    def reference(self) -> Trial:
        return self.run(self.plan)

    def variant(self, **changes: Any) -> Plan:
        """The same stream under other settings."""
        settings = self.settings.model_copy(update=changes)
        return replace(self.plan, settings=settings, parts=Parts.of(settings))

    def with_options(self, slots: Sequence[str], **options: Any) -> Plan:
        """These methods with these options, where they have them."""
        nodes = {slot: self.settings.methods[slot] for slot in slots}
        return self.variant(
            **{slot: node | {k: v for k, v in options.items() if k in node} for slot, node in nodes.items()}
        )

    def without(self, slot: str) -> Plan:
        others = [node for name, node in self.settings.methods.items() if name != slot]
        return self.variant(method=others[0] if others else FINETUNE, addon=None)

    def run(self, plan: Plan, interrupter: Interrupter | None = None) -> Trial:
        """To the end, restarting from the checkpoint after every interruption."""
        run_dir = self.folder / f"run-{next(self._numbers)}"
        plan = replace(plan, settings=plan.settings.model_copy(update={"run_dir": run_dir}))
        probe = Probe(plan.stream)
        while True:
            try:
                return Trial(execute(plan, [probe, *filter(None, [interrupter])], quiet=True), probe)
            except RunInterrupted as stop:
                if stop.signal_number:
                    raise
