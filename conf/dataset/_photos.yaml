# @package _global_
# What the small photo sets share.
train:
  epochs: 50
  batch_size: 128
  schedule: cosine
  augment: [crop, flip]
eval:
  batch_size: 256
