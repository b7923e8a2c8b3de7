# @package _global_
# experiment=pacs at 84 px and two epochs, so that s_prompts runs on a CPU
defaults: [pacs, _self_]
backbone:
  image_size: 84
train:
  epochs: 2
  batch_size: 16
  schedule: cosine
