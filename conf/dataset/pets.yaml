# @package _global_
# Oxford-IIIT Pet: 37 breeds
defaults:
  - override /backbone: dinov2
dataset:
  _target_: mmcl_bench.data.readers.image_sets.read
  sources:
    path: {folders: [pets], hub: timm/oxford-iiit-pet}
  image_size: 224
  template: a photo of a {}, a type of pet.
