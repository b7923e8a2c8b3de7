# Pretrained text encoder: MiniLM, mean-pooled
defaults:
  - _pretrained
  - /encoder@image: pixels
  - /encoder@audio: spectrogram
  - /encoder@text: minilm
  - _self_
pretrained: sentence-transformers/all-MiniLM-L6-v2
revision: null
text:
  pretrained: ${backbone.pretrained}
  revision: ${backbone.revision}
