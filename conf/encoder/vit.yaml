# Image: ViT-B/16
_target_: mmcl_bench.models.pretrained.encoders.VisionTransformer
pretrained: google/vit-base-patch16-224
revision: null
image_size: ${backbone.image_size}
lora_rank: ${backbone.lora_rank}
train_blocks: ${backbone.train_blocks}
