# ResNet-32 for small images, from scratch
defaults: [_fused, _self_]
image:
  _target_: mmcl_bench.models.images.ResNet
  channels: [16, 32, 64]
  blocks: 5
