# @package _global_
# DIL over the four PACS domains, training DINOv2's last block at 112 px
defaults:
  - override /dataset: pacs
  - override /scenario: dil
  - override /backbone: dinov2
memory_budget: 56
backbone:
  image_size: 112
  lora_rank: 0
  train_blocks: 1
optimizer:
  lr: 3e-4
train:
  epochs: 4
