# OGM-GE: slows the encoder of the modality that dominates; add it with +method@addon=ogm_ge
_target_: mmcl_bench.methods.regularization.ogm_ge.OGMGE
strength: 0.8  # chosen on validation data: docs/challenges.md
noise: auto  # only under SGD; or true, or false
until: 0.5  # the share of each task's steps that is modulated
