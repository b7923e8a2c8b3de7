# Image: any timm model, by default ResNet-18
_target_: mmcl_bench.models.pretrained.encoders.TimmEncoder
pretrained: timm/resnet18.a1_in1k
revision: null
image_size: ${backbone.image_size}
lora_rank: ${backbone.lora_rank}
train_blocks: ${backbone.train_blocks}
