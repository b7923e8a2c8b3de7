# @package _global_
# SigLIP over EuroSAT, CIFAR-10 and MNIST, with zero-shot transfer; trains its last image block
defaults:
  - override /dataset: stream
  - override /scenario: til
  - override /backbone: siglip
memory_budget: 60
dataset:
  parts:
    eurosat: {max_per_class: 26, test_fraction: 0.385}  # it has no test split: 16 + 10 a class
    cifar10: {max_per_class: 16, max_test_per_class: 10}
    mnist: {max_per_class: 16, max_test_per_class: 10}
  image_size: 64
backbone:
  lora_rank: 0
  train_blocks: 1
optimizer:
  lr: 1e-4
train:
  epochs: 2
  batch_size: 16
