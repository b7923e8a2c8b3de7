# PackNet: prunes one network into a part for each task
_target_: mmcl_bench.methods.architecture.packnet.PackNet
prune: 0.75
retrain: 0.5
