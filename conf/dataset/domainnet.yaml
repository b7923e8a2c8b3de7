# @package _global_
# DomainNet: 345 classes in 6 domains
defaults:
  - override /backbone: dinov2
dataset:
  _target_: mmcl_bench.data.readers.image_sets.read
  sources:
    path: {folders: [domainnet, DomainNet], hub: wltjr1007/DomainNet}
  image_size: 224
  domains: true
