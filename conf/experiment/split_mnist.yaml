# @package _global_
# Split MNIST of van de Ven and Tolias (2019), in til, dil or cil
defaults:
  - _self_
  - override /dataset: mnist
  - override /backbone: mlp
memory_budget: 1000  # 100 samples of each digit
scenario:
  tasks: 5
train:
  steps: 2000
  batch_size: 128
  reset_optimizer: false
per_scenario:
  dil: {scenario.shift: fold}
