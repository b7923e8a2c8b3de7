# TensorBoard events in the run folder
_target_: mmcl_bench.tracking.local.TensorBoard
