# @package _global_
# SUN397: 397 kinds of scene
defaults:
  - override /backbone: dinov2
dataset:
  _target_: mmcl_bench.data.readers.image_sets.read
  sources:
    path: {folders: [sun397], hub: tanganke/sun397}
  image_size: 224
