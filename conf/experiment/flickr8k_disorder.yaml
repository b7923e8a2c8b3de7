# @package _global_
# A smaller flickr8k, to compare spatial disorder with and without mod_x
defaults: [flickr8k, _self_]
dataset:
  max_per_class: 96
  max_test_per_class: 180
train:
  epochs: 1
  batch_size: 16
trainer:
  precision: bf16-mixed
