# MoE-Adapters: shared experts, a router for each task, and the plain model for unfamiliar samples
_target_: mmcl_bench.methods.adaptation.moe_adapters.MoEAdapters
experts: 22
top_k: 2
bottleneck: 64
dropout: 0.1
router_noise: true
code_size: 100
coverage: 0.95
use_task_id: true  # where the scenario gives it; false always routes by the autoencoders
