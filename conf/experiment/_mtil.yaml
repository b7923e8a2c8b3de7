# @package _global_
# What both orders of MTIL share.
defaults:
  - override /dataset: stream
  - override /scenario: til
  - override /backbone: clip
  - override /optimizer: adamw
backbone:
  lora_rank: 0
  train_text: true
optimizer:
  weight_decay: 0.0
train:
  steps: 1000
  batch_size: 64
  schedule: cosine
