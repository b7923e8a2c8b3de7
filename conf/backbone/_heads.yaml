# What the fused backbones share: everything but their encoders.
_target_: mmcl_bench.models.fused.FusedModel
frozen: false
fusion: concat
fusion_width: 128
features:
  _target_: mmcl_bench.models.images.MLP
  hidden: [256]
  scale: 1
  standardize: true
decoder:
  _target_: mmcl_bench.models.decoder.ByteDecoder
  width: 64
  blocks: 1
  max_tokens: null  # fits the longest training answer
  learned_positions: 32
