# @package _global_
# PACS: 7 classes as art, cartoon, photo and sketch
defaults:
  - override /backbone: dinov2
dataset:
  _target_: mmcl_bench.data.readers.image_sets.read
  sources:
    path: {folders: [pacs, PACS], hub: flwrlabs/pacs}
  image_size: 224
  domains: true
