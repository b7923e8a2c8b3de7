# @package _global_
# The digits with generated captions, for retrieval in dil
defaults: [digits, _self_]
dataset:
  _target_: mmcl_bench.data.readers.digits.read_captions
  objective: retrieve
