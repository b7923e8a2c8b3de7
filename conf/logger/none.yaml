# Only results.json
_target_: mmcl_bench.tracking.base.Tracker
