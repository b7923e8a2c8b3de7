# @package _global_
# mini-ImageNet as 10 x 10 classes, ResNet-18; scenario.tasks=5 or 20 gives the other even splits
defaults:
  - _from_scratch
  - _self_
  - override /dataset: mini_imagenet
  - override /backbone: resnet18
  - override /optimizer: sgd
memory_budget: 2000
scenario:
  tasks: 10
