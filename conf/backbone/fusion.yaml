# DINOv2, Whisper and MiniLM together; swap any with encoder@backbone.image=vit
defaults:
  - _pretrained
  - /encoder@image: dinov2
  - /encoder@audio: whisper
  - /encoder@text: minilm
