# The pretrained model, untouched
_target_: mmcl_bench.methods.baselines.ZeroShot
