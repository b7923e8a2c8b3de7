# @package _global_
# Several data sets, one task each: dataset.parts=[eurosat,cifar10,mnist]
defaults:
  - override /backbone: fusion
dataset:
  image_size: 224
