# One dense layer
defaults: [_fused, _self_]
image:
  _target_: linear_encoder.LinearEncoder
  width: 64
