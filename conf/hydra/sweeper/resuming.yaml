# Runs what is unfinished, and ends with a line for each job
_target_: hydra_plugins.mmcl_bench_sweeps.sweeper.ResumingSweeper
params: null
