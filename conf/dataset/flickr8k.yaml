# @package _global_
# Flickr8k: photos with five captions each, for retrieval in dil
defaults:
  - override /backbone: siglip
dataset:
  _target_: mmcl_bench.data.readers.flickr.read
  sources:
    path: {folders: [flickr8k], hub: jxie/flickr8k}
  image_size: 224
  objective: retrieve
