# @package _global_
# The digits with four kinds of generated question, for gdil
defaults: [digits, _self_]
dataset:
  _target_: mmcl_bench.data.readers.digits.read_questions
  objective: generate
