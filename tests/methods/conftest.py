from copy import deepcopy

import pytest

from mmcl_bench.audit.probe import whole_tasks
from mmcl_bench.audit.setup import short_stages
from mmcl_bench.config.compose import compose
from mmcl_bench.training.loop import TaskCallback
from mmcl_bench.training.plan import make_plan
from mmcl_bench.training.run import execute


class Watcher(TaskCallback):
    """Keeps each task's data, and copies of the method, with its model, before training and after each task."""

    def __init__(self, stream):
        self.stream, self.methods = stream, []

    def on_stream_start(self, learner):
        self.start = deepcopy(learner.model)
        self.train, self.test = (whole_tasks(self.stream, split, learner) for split in ("train", "test"))

    def on_task_end(self, learner):
        self.methods.append(deepcopy(learner.methods[0]).eval())
        self.methods[-1].model.eval()


@pytest.fixture
def watch(small):
    def call(*overrides):
        overrides = [*small, *" ".join(overrides).split()]
        plan = make_plan(compose([*short_stages(compose(overrides)), *overrides]))
        watcher = Watcher(plan.stream)
        watcher.record = execute(plan, [watcher], quiet=True)
        return watcher

    return call
