# @package _global_
# CIL over CIFAR-100's first 20 classes, 60 + 20 images each, with DINOv2 at 84 px; for prompts, ranpac and ncm on a CPU
defaults:
  - override /dataset: cifar100
  - override /scenario: cil
  - override /backbone: dinov2
dataset:
  keep_classes: [apple, aquarium_fish, baby, bear, beaver, bed, bee, beetle, bicycle, bottle, bowl, boy, bridge, bus,
    butterfly, camel, can, castle, caterpillar, cattle]
  max_per_class: 60
  max_test_per_class: 20
scenario:
  tasks: 5
backbone:
  image_size: 84
train:
  epochs: 1
  batch_size: 16
  schedule: cosine
optimizer:
  lr: 3e-3
