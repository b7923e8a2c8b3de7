"""The diagnostics that are taken beside each row of the matrix."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from mmcl_bench.config.challenges import Diagnostics
from mmcl_bench.evaluation.alignment import Alignment
from mmcl_bench.evaluation.features import FeatureReader
from mmcl_bench.evaluation.matrix import Evaluator, Predict
from mmcl_bench.evaluation.modalities import SingleModalities
from mmcl_bench.evaluation.probes import ClassSentences, Probe
from mmcl_bench.models.base import Model
from mmcl_bench.models.pretrained.dual import DualEncoder
from mmcl_bench.results.challenges import challenge_metrics
from mmcl_bench.results.record import DIAGNOSTICS_PHASE, Record
from mmcl_bench.training.hardware import Hardware
from mmcl_bench.training.learner import Learner
from mmcl_bench.training.loop import TaskCallback
from mmcl_bench.training.plan import Plan


def switches(plan: Plan) -> Diagnostics:
    """Each switch as it was set, or else on where it has something to say and is cheap."""
    outline = plan.stream.outline
    fuses = any(len(task.modalities) > 1 and task.objective == "classify" for task in outline.tasks)
    small = fuses and not plan.weights and "generate" not in outline.objectives
    cheap = {
        "modalities": small,
        "gradient_share": True,
        "alignment": small or "retrieve" in outline.objectives,
        "routing": True,
    }
    asked = plan.settings.diagnostics
    return asked.model_copy(update={name: on for name, on in cheap.items() if getattr(asked, name) is None})


class Diagnosing(TaskCallback):
    def __init__(self, record: Record, plan: Plan, learner: Learner, evaluator: Evaluator, hardware: Hardware) -> None:
        self.record, self.evaluator, self.hardware = record, evaluator, hardware
        on, context, size = switches(plan), learner.context, evaluator.batch_size
        router = learner.deciding("route")
        self.route = router.route if router.overrides("route") else None
        self.reports_routing = on.routing
        self.modalities = SingleModalities(evaluator) if on.modalities else None
        self.alignment = None
        with self._looking(learner):
            self.probes = {
                name: Probe(data, context, evaluator.feed.prepare, size) for name, data in plan.auxiliary.probes.items()
            }
            if on.alignment:
                prompts = context.outline.class_prompts if isinstance(context.model, DualEncoder) else None
                sentences = ClassSentences(prompts, context, evaluator.feed.prepare) if prompts else None
                self.alignment = Alignment(evaluator.feed, size, sentences)

    def state_dict(self) -> dict[str, Any]:
        return self.alignment.state_dict() if self.alignment else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if self.alignment:
            self.alignment.load_state_dict(state_dict)

    def on_stream_start(self, learner: Learner) -> None:
        if not (self.record.matrix or learner.position.task_started):
            self._measure(learner, partial(learner.objective.predict, learner.model), None)

    def on_task_end(self, learner: Learner) -> None:
        self._measure(learner, learner.deciding("predict").predict, self.route)
        if self.route and self.reports_routing:
            with self._looking(learner):
                row = self.evaluator.routing(self.route, learner.position.task - 1)
            self.record.diagnostics.routing.append(row)
        self.record.diagnostics.metrics = challenge_metrics(self.record)

    def _measure(self, learner: Learner, predict: Predict, route: Predict | None) -> None:
        found, trained = self.record.diagnostics, learner.position.task - 1
        copies = [module for module in learner.modules() if isinstance(module, Model) and module is not learner.model]
        reader = FeatureReader(learner.model, learner.context.outline, predict, route, copies)
        with self._looking(learner):
            for name, row in self.modalities.rows(predict, trained).items() if self.modalities else ():
                found.modalities.setdefault(name, []).append(row)
            if self.alignment:
                found.alignment.append(self.alignment.measure(reader))
            for name, probe in self.probes.items():
                found.probes.setdefault(name, []).append(probe.score(reader, trained))

    @contextmanager
    def _looking(self, learner: Learner) -> Iterator[None]:
        with (
            learner.meter.timing(DIAGNOSTICS_PHASE),
            learner.looking("diagnostics"),
            self.hardware.enter_evaluation_precision(learner),
        ):
            yield
