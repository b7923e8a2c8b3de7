# Class-incremental: new classes, task id hidden; blurry with scenario.blur=0.1
_target_: mmcl_bench.scenarios.incremental_classes.ClassIncremental
first_task_classes: null
class_order: shuffled
blur: 0.0
