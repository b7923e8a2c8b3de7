# A frozen backbone with a LoRA and a head for each task
_target_: mmcl_bench.methods.adaptation.adapters.Adapters
