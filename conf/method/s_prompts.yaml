# S-Prompts: a prompt and a head for each domain, picked by k-means
_target_: mmcl_bench.methods.prompts.s_prompts.SPrompts
length: 10
text_length: 16
centres: 5
