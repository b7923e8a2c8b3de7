# @package _global_
# Sequential MNIST of Buzzega et al. (2020): one pass in batches of 10, with plain SGD
defaults:
  - _self_
  - override /dataset: mnist
  - override /backbone: mlp
  - override /optimizer: sgd
memory_budget: 500
scenario:
  tasks: 5
  class_order: natural
backbone:
  xavier_init: true
  image:
    hidden: [100, 100]
optimizer:
  lr: 0.03
train:
  epochs: 1
  batch_size: 10
  candidates: all
