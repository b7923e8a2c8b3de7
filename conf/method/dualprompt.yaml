# DualPrompt: a general prefix, and an expert prefix for each task that is picked by key
_target_: mmcl_bench.methods.prompts.dualprompt.DualPrompt
general_blocks: [0, 1]
general_length: 5
expert_blocks: [2, 3, 4]
expert_length: 5
key_weight: 1.0
