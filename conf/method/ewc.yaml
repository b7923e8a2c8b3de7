# Elastic Weight Consolidation: a Fisher-weighted pull towards old weights
_target_: mmcl_bench.methods.regularization.ewc.EWC
strength: 10000.0
fisher: auto  # exact, sampled or empirical
fisher_samples: null
online: false
decay: 1.0
