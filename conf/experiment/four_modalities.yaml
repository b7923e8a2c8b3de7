# @package _global_
# MDTIL over real image, text, audio and image + text tasks, with frozen encoders and a shared fusion
defaults:
  - override /dataset: stream
  - override /scenario: mdtil
memory_budget: 200
dataset:
  image_size: 112
  parts:
    eurosat: {max_per_class: 60}
    banking77: {max_per_class: 12, max_test_per_class: 4}
    spoken_digits: {dataset: av_digits, modalities: [audio], images_per_recording: 1, max_per_class: 10}
    daquar: {max_per_class: 150, max_test_per_class: 50}
backbone:
  image_size: 112
  frozen: true
  fusion: attention
train:
  epochs: 15
