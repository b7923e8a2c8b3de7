# Stochastic gradient descent, plain unless given momentum
_target_: mmcl_bench.training.optimizers.sgd
lr: 0.03
momentum: 0.0
weight_decay: 0.0
