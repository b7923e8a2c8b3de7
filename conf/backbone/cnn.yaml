# Three convolutional blocks with BatchNorm
defaults: [_fused, _self_]
image:
  _target_: mmcl_bench.models.images.CNN
  channels: [16, 32, 64]
  width: 128
  dropout: 0.0
