# @package _global_
# Caltech-101: 101 kinds of object
defaults:
  - override /backbone: dinov2
dataset:
  _target_: mmcl_bench.data.readers.image_sets.read
  sources:
    path: {folders: [caltech101, 101_ObjectCategories], hub: flwrlabs/caltech101}
  image_size: 224
  skip: [BACKGROUND_Google]
