# @package _global_
# BANKING77: customer questions with 77 intents
defaults:
  - override /backbone: minilm
dataset:
  _target_: mmcl_bench.data.readers.banking.read
  encoding: null  # of text files; null tries the byte-order mark, UTF-8, then Windows-1252
  sources:
    path: {folders: [banking77], hub: mteb/banking77}
scenario:
  tasks: 7
