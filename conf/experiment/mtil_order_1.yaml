# @package _global_
# MTIL (Zheng et al., 2023), order I: CLIP over eleven data sets; needs a GPU
defaults: [_mtil, _self_]
dataset:
  parts:
    aircraft: {}
    caltech101: {}
    cifar100: {}
    dtd: {}
    eurosat: {}
    flowers102: {}
    food101: {}
    mnist: {}
    pets: {}
    cars: {}
    sun397: {}
