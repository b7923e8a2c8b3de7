# Weights & Biases; nothing is uploaded unless logger.mode=online, or `wandb agent` started the run
_target_: mmcl_bench.tracking.wandb_tracker.WeightsAndBiases
mode: null  # offline, except under `wandb agent`
project: mmcl-bench
entity: null
group: null
name: null  # the run directory's name
job_type: null  # the method's name
notes: null
tags: []
finish_timeout: 60
