# Fused backbones with pretrained encoders, which read these keys.
defaults: [_heads, _self_]
image_size: null
lora_rank: 8
train_blocks: null
