# L2P: each sample's frozen features pick prompts from a pool
_target_: mmcl_bench.methods.prompts.l2p.L2P
pool_size: 10
top_k: 5
length: 5
key_weight: 0.5
diversify: false
read: prompts  # or features
