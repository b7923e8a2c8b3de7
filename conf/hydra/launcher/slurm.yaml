# A SLURM job for each run, requeued at its time limit and on pre-emption
defaults:
  - submitit_slurm
  - _self_

name: mmcl
timeout_min: 240
cpus_per_task: 2
mem_gb: 8
nodes: ${trainer.num_nodes}
signal_delay_s: 90  # a run may take 60 s to reach a checkpoint
max_num_timeout: 20
