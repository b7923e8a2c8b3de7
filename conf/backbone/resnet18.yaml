# ResNet-18 for small images, from scratch
defaults: [_fused, _self_]
image:
  _target_: mmcl_bench.models.images.ResNet
  channels: [64, 128, 256, 512]
  blocks: 2
