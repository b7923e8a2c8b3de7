"""Notes on a method's known weakness in a scenario, which the record stores beside the score."""

from mmcl_bench.results.record import Record
from mmcl_bench.training.compatibility import method_classes
from mmcl_bench.training.plan import Plan

_LOW_ACCURACY = 0.6


def get_method_notes(plan: Plan, record: Record) -> list[str]:
    """Return the notes for the finished `record`. A weakness applies only if the method and its add-on both have it."""
    if len(record.tasks) < 2 or record.collapsed_tasks:
        return []
    scenario = plan.settings.scenario["name"]
    reasons = [getattr(method, f"known_in_{scenario}", None) for method in method_classes(plan.parts.methods).values()]
    if not all(reasons):
        return []
    if scenario != "cil":
        return [f"Known in {scenario.upper()}: {reasons[0]}."]
    is_low = (record.metrics["average_accuracy"] or 0) < _LOW_ACCURACY
    return [f"A low score is expected in CIL: {reasons[0]}. Try method=er, or scenario=til."] if is_low else []
