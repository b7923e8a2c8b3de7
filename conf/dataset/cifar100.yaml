# @package _global_
# CIFAR-100: 100 classes, 32 px
defaults:
  - _photos
  - _self_
  - override /backbone: resnet32
dataset:
  _target_: mmcl_bench.data.readers.cifar.read
  sources:
    path: {folders: [cifar100, cifar-100-python, cifar-100-binary], hub: uoft-cs/cifar100}
  classes: 100
scenario:
  tasks: 10
