# Adam-NSCL: steps only in directions that old inputs do not use
_target_: mmcl_bench.methods.regularization.adam_nscl.AdamNSCL
threshold: 10.0
floor: 1e-3
normalize: false
norm_strength: 100.0
