# Pretrained image encoder: ViT-B/16
defaults:
  - _pretrained
  - /encoder@image: vit
  - /encoder@audio: spectrogram
  - /encoder@text: words
  - _self_
pretrained: google/vit-base-patch16-224
revision: null
image:
  pretrained: ${backbone.pretrained}
  revision: ${backbone.revision}
