# Rainbow Memory: replays samples of every degree of uncertainty, with CutMix
_target_: mmcl_bench.methods.replay.rainbow_memory.RainbowMemory
memory_size: 1000
cutmix: 0.5
uncertainty: votes  # or variance
