# @package _global_
# Sequential CIFAR-10 of Buzzega et al. (2020): 5 x 2 classes, ResNet-18, plain SGD
defaults:
  - _self_
  - override /dataset: cifar10
  - override /backbone: resnet18
  - override /optimizer: sgd
memory_budget: 500
scenario:
  tasks: 5
  class_order: natural
optimizer:
  lr: 0.1
train:
  epochs: 50
  batch_size: 32
  schedule: constant
  candidates: all
