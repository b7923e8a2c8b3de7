# Pretrained image encoder: any timm model, by default ResNet-18
defaults:
  - _pretrained
  - /encoder@image: timm
  - /encoder@audio: spectrogram
  - /encoder@text: words
  - _self_
pretrained: timm/resnet18.a1_in1k
revision: null
image:
  pretrained: ${backbone.pretrained}
  revision: ${backbone.revision}
