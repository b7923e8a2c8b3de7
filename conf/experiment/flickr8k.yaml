# @package _global_
# Image-text retrieval over three shards of Flickr8k, training SigLIP's last image block at 160 px
defaults:
  - override /dataset: flickr8k
  - override /scenario: dil
memory_budget: 60
dataset:
  max_per_class: 120
  max_test_per_class: 300
scenario:
  tasks: 3
backbone:
  image_size: 160
  lora_rank: 0
  train_blocks: 1
optimizer:
  lr: 1e-4
train:
  epochs: 2
