# @package _global_
# siglip_stream at 160 px with more test images, to compare losses of zero-shot transfer
defaults: [siglip_stream, _self_]
dataset:
  parts:
    eurosat: {max_per_class: 36, test_fraction: 0.556}  # 16 + 20 a class
    cifar10: {max_test_per_class: 20}
    mnist: {max_test_per_class: 20}
backbone:
  image_size: 160
optimizer:
  lr: 1e-4  # chosen on validation data: see docs/adaptation.md
train:
  steps: 20
eval:
  validation_fraction: 0.375
trainer:
  precision: bf16-mixed
