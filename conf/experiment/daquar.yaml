# @package _global_
# GDIL over four kinds of DAQUAR question, with LoRA in SmolVLM's last six blocks
defaults:
  - override /dataset: daquar
  - override /scenario: gdil
memory_budget: 60
dataset:
  max_per_class: 24
  max_test_per_class: 20
backbone:
  train_blocks: 6
  max_answer_tokens: 8
optimizer:
  lr: 1e-3
train:
  epochs: 2
  batch_size: 8
