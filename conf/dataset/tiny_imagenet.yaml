# @package _global_
# Tiny-ImageNet: 200 classes, 64 px
defaults:
  - _photos
  - _self_
  - override /backbone: resnet18
dataset:
  _target_: mmcl_bench.data.readers.imagenet.read_tiny
  encoding: null  # of text files; null tries the byte-order mark, UTF-8, then Windows-1252
  sources:
    path: {folders: [tiny_imagenet, tiny-imagenet-200], hub: zh-plus/tiny-imagenet}
  image_size: 64
scenario:
  tasks: 10
