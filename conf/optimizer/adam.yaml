# Adam, fused
_target_: mmcl_bench.training.optimizers.adam
lr: 1e-3
betas: [0.9, 0.999]
weight_decay: 0.0
decoupled: false
