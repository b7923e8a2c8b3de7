# Two dense layers of 400
defaults:
  - _fused
  - /encoder@image: pixels
