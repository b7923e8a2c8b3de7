# @package _global_
# Real 8x8 handwritten digits with generated audio and text; needs no download
dataset:
  _target_: mmcl_bench.data.readers.digits.read
  image_size: 8
  image_channels: 1
  template: 'a photo of the number: "{}".'
  sample_rate: 8000
  audio_seconds: 0.128
train:
  epochs: 10
