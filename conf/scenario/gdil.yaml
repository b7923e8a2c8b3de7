# @package _global_
# Generative domain-incremental: new kinds of question or image, answered in free text
defaults:
  - override /dataset: digit_questions
scenario:
  _target_: mmcl_bench.scenarios.incremental_domains.GenerativeDomainIncremental
  shift: auto
  domain_order: null
