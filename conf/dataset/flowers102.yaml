# @package _global_
# Oxford Flowers: 102 species
defaults:
  - override /backbone: dinov2
dataset:
  _target_: mmcl_bench.data.readers.image_sets.read
  sources:
    path: {folders: [flowers102], hub: dpdl-benchmark/oxford_flowers102}
  image_size: 224
  template: a photo of a {}, a type of flower.
