# @package _global_
# DAQUAR: questions about indoor scenes, for gdil
defaults:
  - override /backbone: smolvlm
dataset:
  _target_: mmcl_bench.data.readers.questions.read_daquar
  encoding: null  # of text files; null tries the byte-order mark, UTF-8, then Windows-1252
  sources:
    path: {folders: [daquar]}
  image_size: 224
  objective: generate
  scorer: vqa
