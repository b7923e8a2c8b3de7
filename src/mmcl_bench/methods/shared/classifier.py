"""The base of methods whose idea is about classes."""

from typing import cast

from mmcl_bench.methods.base import Method, Needs
from mmcl_bench.objectives.classify import Classify


class ClassifierMethod(Method):
    needs = Needs(objectives=("classify",))

    @property
    def objective(self) -> Classify:
        return cast(Classify, self.context.objective)
