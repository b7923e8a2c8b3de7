# @package _global_
# Generated: one modality that gives the class, and one of pure noise
dataset:
  _target_: planted.read
  draw: 0
