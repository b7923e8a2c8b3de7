# @package _global_
# Food-101: 101 dishes
defaults:
  - override /backbone: dinov2
dataset:
  _target_: mmcl_bench.data.readers.image_sets.read
  sources:
    path: {folders: [food101], hub: ethz/food101}
  image_size: 224
  template: a photo of a {}, a type of food.
