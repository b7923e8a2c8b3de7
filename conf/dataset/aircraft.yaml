# @package _global_
# FGVC-Aircraft: 100 variants
defaults:
  - override /backbone: dinov2
dataset:
  _target_: mmcl_bench.data.readers.image_sets.read
  sources:
    path: {folders: [aircraft], hub: mteb/FGVCAircraft}
  image_size: 224
  label: variant
  template: a photo of a {}, a type of aircraft.
