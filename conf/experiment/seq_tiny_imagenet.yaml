# @package _global_
# Sequential Tiny-ImageNet of Buzzega et al. (2020): 10 x 20 classes, ResNet-18, plain SGD
defaults:
  - _self_
  - override /dataset: tiny_imagenet
  - override /backbone: resnet18
  - override /optimizer: sgd
memory_budget: 500
scenario:
  tasks: 10
  class_order: natural
optimizer:
  lr: 0.03
train:
  epochs: 100
  batch_size: 32
  schedule: constant
  candidates: all
