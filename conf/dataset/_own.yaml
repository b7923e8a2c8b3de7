# @package _global_
# What `folder` and `table` share.
dataset:
  objective: auto
  test_split: auto
  encoding: null  # of text files; null tries the byte-order mark, UTF-8, then Windows-1252
  image_size: auto  # 224 for a pretrained backbone, else 32
  audio_seconds: 4.0
train:
  epochs: 10
  min_steps: 100  # chosen on validation data: docs/configuration.md
  schedule: cosine
eval:
  batch_size: 64
