# @package _global_
# Your images or audio in dataset.path, as CLASS/file, SPLIT/CLASS/file or DOMAIN/CLASS/file
defaults:
  - _own
  - _self_
  - override /backbone: auto
dataset:
  _target_: mmcl_bench.data.readers.folder.read
  levels: null  # class, domain, task, group or ignore for each directory level; null is [class] or [domain,class]
  group_pattern: null  # a regular expression; files whose names give the same match stay on one side of a cut
