# Task-incremental: new classes, task id given
_target_: mmcl_bench.scenarios.incremental_classes.TaskIncremental
first_task_classes: null
class_order: shuffled
