# Learning without Forgetting: distils the previous model on new inputs
_target_: mmcl_bench.methods.regularization.lwf.LwF
strength: 1.0
temperature: 2.0
distillation: cross_entropy  # or l2
mixing: sum  # or weighted
suppress_new_classes: false
mean_over_classes: false
