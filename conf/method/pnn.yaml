# Progressive Neural Networks: a new column for each task
_target_: mmcl_bench.methods.architecture.pnn.PNN
