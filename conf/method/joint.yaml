# All data so far at each task: the upper bound
_target_: mmcl_bench.methods.baselines.Joint
