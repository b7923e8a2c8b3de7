# Cost-Free Incremental Learning: replays inputs recalled from the model itself
_target_: mmcl_bench.methods.replay.cf_il.CFIL
strength: 1000.0
recalled_samples: 512
keep_recalled: false
start_noise: 0.1
synthesis_steps: 50
synthesis_lr: 0.01
temperature: 20.0
concentrations: [1.0, 0.1]
