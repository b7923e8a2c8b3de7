# @package _global_
# Hydra's own settings. A run keeps its files in run_dir, so Hydra writes none.
defaults:
  - _self_
  - override hydra/sweeper: resuming
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${output_root}/.sweeps/${now:%Y-%m-%d_%H-%M-%S}
  job:
    name: mmcl
    chdir: false
