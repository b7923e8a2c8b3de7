# Dark Experience Replay++: replays stored logits and labels
_target_: mmcl_bench.methods.replay.derpp.DERpp
memory_size: 1000
strength: 0.1
label_strength: 1.0
replay_batch_size: null
