# @package _global_
# A smaller daquar, to compare o_lora with one LoRA trained in sequence
defaults: [daquar, _self_]
dataset:
  max_per_class: 12
  max_test_per_class: 10
trainer:
  precision: bf16-mixed
