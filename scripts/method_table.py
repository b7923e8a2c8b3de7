"""Print the table of methods against scenarios in docs/methods.md, from what each declares.

usage: python scripts/method_table.py
"""

from pkgutil import resolve_name

from mmcl_bench.config.choices import choices
from mmcl_bench.config.compose import compose
from mmcl_bench.methods.base import Method
from mmcl_bench.models.pretrained.dual import DualEncoder
from mmcl_bench.scenarios.stream import Scenario

SCENARIOS = ("cil", "dil", "til", "gdil", "mdtil")


def cell(method: type[Method], scenario: type[Scenario]) -> str:
    needs = method.needs
    able = needs.objectives or (DualEncoder.objectives if needs.backbone == "dual encoder" else scenario.objectives)
    objectives = [objective for objective in scenario.objectives if objective in able]
    if not objectives or (needs.task_id and not scenario.task_id_given):
        return ""
    return "yes" if len(objectives) == len(scenario.objectives) else ", ".join(objectives)


def table() -> str:
    scenarios = [resolve_name(compose([f"scenario={name}"]).scenario["_target_"]) for name in SCENARIOS]
    rows = [["`method=`", *SCENARIOS, "Backbone", "DDP"], ["---"] * (len(SCENARIOS) + 3)]
    for name in choices("method"):
        method = resolve_name(compose([f"method={name}"]).method["_target_"])
        cells = [cell(method, scenario) for scenario in scenarios]
        rows.append([f"`{name}`", *cells, method.needs.backbone or "any", "yes" * method.distributed])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    print(table())
