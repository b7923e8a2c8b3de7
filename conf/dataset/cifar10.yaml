# @package _global_
# CIFAR-10: 60,000 photos of 32 px
defaults:
  - _photos
  - _self_
  - override /backbone: resnet18
dataset:
  _target_: mmcl_bench.data.readers.cifar.read
  sources:
    path: {folders: [cifar10, cifar-10-batches-py, cifar-10-batches-bin], hub: uoft-cs/cifar10}
  classes: 10
