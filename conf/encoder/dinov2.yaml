# Image: DINOv2-small
_target_: mmcl_bench.models.pretrained.encoders.VisionTransformer
pretrained: facebook/dinov2-small
revision: null
image_size: ${backbone.image_size}
lora_rank: ${backbone.lora_rank}
train_blocks: ${backbone.train_blocks}
