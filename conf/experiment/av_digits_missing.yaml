# @package _global_
# TIL over 600 spoken and written digits, 70% of which lack one of the two; DINOv2 at 56 px and Whisper, frozen
defaults:
  - override /dataset: av_digits
  - override /scenario: til
  - override /backbone: fusion
dataset:
  images_per_recording: 1
  max_per_class: 10
scenario:
  tasks: 2
missing:
  train: {image: 0.35, audio: 0.35}
  test: {image: 0.35, audio: 0.35}
backbone:
  frozen: true
  image_size: 56
train:
  epochs: 2
  batch_size: 16
  schedule: cosine
optimizer:
  lr: 1e-2
