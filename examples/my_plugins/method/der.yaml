# Dark Experience Replay: replays stored logits
_target_: der.DER
strength: 1.0
memory_size: 500
