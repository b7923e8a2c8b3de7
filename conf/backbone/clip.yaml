# CLIP ViT-B/16: classes by name, and retrieval
defaults: [siglip, _self_]
pretrained: openai/clip-vit-base-patch16
