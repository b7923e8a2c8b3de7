# Nearest class mean of frozen features; no training
_target_: mmcl_bench.methods.baselines.NearestClassMean
