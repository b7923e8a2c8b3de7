# SigLIP: classes by name, and retrieval
_target_: mmcl_bench.models.pretrained.dual.DualEncoder
pretrained: google/siglip-base-patch16-224
revision: null
frozen: false
image_size: null
lora_rank: 8
train_blocks: null
train_text: false
truncate_text: false  # false refuses texts over the text tower's limit
