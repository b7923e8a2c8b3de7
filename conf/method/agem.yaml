# A-GEM: projects out the gradient that would hurt a memory
_target_: mmcl_bench.methods.replay.agem.AGEM
memory_size: 1000
selection: balanced  # herding or uncertainty
replay_batch_size: null
