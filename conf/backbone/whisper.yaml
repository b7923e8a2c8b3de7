# Pretrained audio encoder: Whisper-tiny's encoder
defaults:
  - _pretrained
  - /encoder@image: pixels
  - /encoder@audio: whisper
  - /encoder@text: words
  - _self_
pretrained: openai/whisper-tiny
revision: null
audio:
  pretrained: ${backbone.pretrained}
  revision: ${backbone.revision}
