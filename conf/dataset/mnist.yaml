# @package _global_
# MNIST: 70,000 handwritten digits
dataset:
  _target_: mmcl_bench.data.readers.mnist.read
  sources:
    path: {folders: [mnist, MNIST], hub: ylecun/mnist}
  class_names: ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"]
  image_size: 28
  image_channels: 1
  template: 'a photo of the number: "{}".'
train:
  epochs: 4
  batch_size: 128
