# @package _global_
# av_digits with a weak modality: images of 7 x 7 pixels, under SGD with momentum as in the OGM-GE paper
defaults:
  - _self_
  - override /dataset: av_digits
  - override /optimizer: sgd
dataset:
  image_size: 7
train:
  epochs: 2
optimizer:
  lr: 0.03
  momentum: 0.9
