# Everything but the image encoder, from scratch.
defaults:
  - _heads
  - /encoder@audio: spectrogram
  - /encoder@text: words
