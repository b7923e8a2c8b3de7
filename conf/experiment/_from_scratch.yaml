# @package _global_
# The schedule that the 100-class splits share.
optimizer:
  lr: 0.1
  momentum: 0.9
  weight_decay: 5e-4
train:
  epochs: 170
  batch_size: 128
