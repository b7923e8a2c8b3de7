# No protection: the lower bound
_target_: mmcl_bench.methods.baselines.Finetune
