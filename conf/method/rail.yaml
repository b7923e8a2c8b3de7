# RAIL: ridge regression for learned classes, the zero-shot answer for others
_target_: mmcl_bench.methods.adaptation.rail.RAIL
width: 4096
ridge: 0.1
zero_shot_share: 0.2
