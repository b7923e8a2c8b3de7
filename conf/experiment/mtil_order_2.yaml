# @package _global_
# MTIL (Zheng et al., 2023), order II: CLIP over eleven data sets; needs a GPU
defaults: [_mtil, _self_]
dataset:
  parts:
    cars: {}
    food101: {}
    mnist: {}
    pets: {}
    flowers102: {}
    sun397: {}
    aircraft: {}
    caltech101: {}
    dtd: {}
    eurosat: {}
    cifar100: {}
