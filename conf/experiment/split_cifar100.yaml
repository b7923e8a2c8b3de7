# @package _global_
# CIFAR-100 as 10 x 10 classes, ResNet-32; scenario.tasks=5 or 20 gives the other even splits
defaults:
  - _from_scratch
  - _self_
  - override /dataset: cifar100
  - override /backbone: resnet32
  - override /optimizer: sgd
memory_budget: 2000
scenario:
  tasks: 10
