# Memory Aware Synapses: a pull on the weights that old outputs are sensitive to
_target_: mmcl_bench.methods.regularization.mas.MAS
strength: 1.0
importance_samples: null
