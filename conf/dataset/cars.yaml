# @package _global_
# Stanford Cars: 196 models
defaults:
  - override /backbone: dinov2
dataset:
  _target_: mmcl_bench.data.readers.image_sets.read
  sources:
    path: {folders: [cars], hub: tanganke/stanford_cars}
  image_size: 224
  template: a photo of a {}, a type of car.
