# @package _global_
# Office-Home: 65 classes in 4 domains
defaults:
  - override /backbone: dinov2
dataset:
  _target_: mmcl_bench.data.readers.image_sets.read
  sources:
    path: {folders: [office_home, OfficeHomeDataset_10072016], hub: flwrlabs/office-home}
  image_size: 224
  domains: true
