# @package _global_
# MNIST images paired with real spoken digits (FSDD); the speakers are the domains
dataset:
  _target_: mmcl_bench.data.readers.av_digits.read
  sources:
    images: {folders: [mnist, MNIST], hub: ylecun/mnist}
    recordings:
      folders: [fsdd, free-spoken-digit-dataset]
      url: https://github.com/Jakobovski/free-spoken-digit-dataset/archive/refs/tags/v1.0.10.zip
  images_per_recording: 5
  image_size: 28
  image_channels: 1
  sample_rate: 8000
train:
  epochs: 4
  batch_size: 64
  augment: [time_mask]
