# Synaptic Intelligence: a pull on the weights that did most to lower old tasks' losses
_target_: mmcl_bench.methods.regularization.si.SI
strength: 30.0
damping: 0.1
gradient: task  # or total
