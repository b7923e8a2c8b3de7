# @package _global_
# Modality-dynamic task-incremental: each task has its own modalities, labels and objective
defaults:
  - override /dataset: digit_tasks
scenario:
  _target_: mmcl_bench.scenarios.changing_modalities.ModalityDynamic
  class_order: shuffled
  modalities: null
