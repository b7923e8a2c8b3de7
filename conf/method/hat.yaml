# Hard Attention to the Task: learned gates on units, for each task
_target_: mmcl_bench.methods.architecture.hat.HAT
sparsity: 0.75
max_sharpness: 400.0
