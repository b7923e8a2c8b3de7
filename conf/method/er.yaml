# Experience Replay: trains on a small memory of old samples too
_target_: mmcl_bench.methods.replay.er.ER
memory_size: 1000
selection: balanced  # reservoir, herding or uncertainty
mixing: batch  # weighted or union
replay_batch_size: null
reserve_for_later_tasks: false
