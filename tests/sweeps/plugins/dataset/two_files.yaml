# @package _global_
# Four classes of 8x8 images, in train.npz and test.npz
dataset:
  _target_: two_files.read
  interrupt: false
  image_size: 8
  image_channels: 1
