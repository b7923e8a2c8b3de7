# Dynamically Expandable Representation: a new encoder for each task, under one head
_target_: mmcl_bench.methods.architecture.expansion.Expansion
memory_size: 1000
auxiliary_strength: 1.0
temperature: 5.0
head_steps: 100
