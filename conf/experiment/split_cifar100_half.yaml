# @package _global_
# CIFAR-100 as 50 classes and then 10 x 5, ResNet-32
defaults: [split_cifar100, _self_]
scenario:
  first_task_classes: 50
  tasks: 11
