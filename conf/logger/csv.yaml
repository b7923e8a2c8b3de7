# metrics.csv in the run folder
_target_: mmcl_bench.tracking.local.Csv
