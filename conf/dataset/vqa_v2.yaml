# @package _global_
# VQA v2: questions about COCO photos, with ten answers each, for gdil
defaults:
  - override /backbone: smolvlm
dataset:
  _target_: mmcl_bench.data.readers.questions.read_vqa
  encoding: null  # of text files; null tries the byte-order mark, UTF-8, then Windows-1252
  sources:
    path: {folders: [vqa_v2]}
  image_size: 384
  objective: generate
  scorer: vqa
  images: true
