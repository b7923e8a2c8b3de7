# @package _global_
# Permuted MNIST of van de Ven and Tolias (2019): ten tasks, without their padding to 32 px
defaults:
  - _self_
  - override /dataset: mnist
  - override /scenario: dil
  - override /backbone: mlp
scenario:
  tasks: 10
  shift: permute
backbone:
  image:
    hidden: [1000, 1000]
optimizer:
  lr: 1e-4
train:
  steps: 5000
  batch_size: 128
  reset_optimizer: false
