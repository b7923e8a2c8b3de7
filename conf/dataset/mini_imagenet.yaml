# @package _global_
# mini-ImageNet: 100 classes, 84 px
defaults:
  - _photos
  - _self_
  - override /backbone: resnet18
dataset:
  _target_: mmcl_bench.data.readers.imagenet.read_mini
  encoding: null  # of text files; null tries the byte-order mark, UTF-8, then Windows-1252
  sources:
    path: {folders: [mini_imagenet, mini-imagenet], hub: timm/mini-imagenet}
  image_size: 84
  test_fraction: 0.1667  # 500 + 100 a class, where the files have no test split
scenario:
  tasks: 10
