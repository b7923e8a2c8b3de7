# Image: SigLIP's or CLIP's image tower
_target_: mmcl_bench.models.pretrained.dual.image_tower
pretrained: google/siglip-base-patch16-224
revision: null
image_size: ${backbone.image_size}
lora_rank: ${backbone.lora_rank}
train_blocks: ${backbone.train_blocks}
