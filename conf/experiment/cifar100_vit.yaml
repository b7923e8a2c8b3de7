# @package _global_
# CIFAR-100 in 10 tasks on ViT-B/16, with each method's published schedule; needs a GPU, and has not been run
defaults:
  - override /dataset: cifar100
  - override /scenario: cil
  - override /backbone: vit
scenario:
  tasks: 10
backbone:
  pretrained: google/vit-base-patch16-224-in21k
train:
  epochs: 5
  batch_size: 16
  schedule: constant
  augment: [crop, flip]
