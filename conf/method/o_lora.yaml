# O-LoRA: a new LoRA pair for each task, orthogonal to the earlier ones
_target_: mmcl_bench.methods.adaptation.o_lora.OLoRA
strength: 0.5
alpha: 32.0  # each pair is scaled by alpha / backbone.lora_rank
