# @package _global_
# Describable Textures: 47 classes
defaults:
  - override /backbone: dinov2
dataset:
  _target_: mmcl_bench.data.readers.image_sets.read
  sources:
    path: {folders: [dtd], hub: tanganke/dtd}
  image_size: 224
  template: a photo of a {} texture.
