# Missing-aware prompts: a prefix for each task and each set of modalities present
_target_: mmcl_bench.methods.prompts.missing_prompts.MissingPrompts
length: 8
blocks: [0, 1, 2, 3, 4, 5]
centres: 5
by_pattern: true
