# A small encoder from scratch for each modality that the data has; the default for your own data
defaults: [cnn, _self_]
text:
  buckets: 16384
  width: 128
