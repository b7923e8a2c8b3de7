# iCaRL: herded exemplars, sigmoid distillation, and the nearest mean of exemplars
_target_: mmcl_bench.methods.replay.icarl.ICaRL
memory_size: 1000
temperature: 1.0
