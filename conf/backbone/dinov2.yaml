# Pretrained image encoder: DINOv2-small
defaults:
  - _pretrained
  - /encoder@image: dinov2
  - /encoder@audio: spectrogram
  - /encoder@text: words
  - _self_
pretrained: facebook/dinov2-small
revision: null
image:
  pretrained: ${backbone.pretrained}
  revision: ${backbone.revision}
