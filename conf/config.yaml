# docs/configuration.md explains every key. Later entries in `defaults` override earlier ones.
# recipes/default.yaml applies just before the experiment, and recipes/EXPERIMENT.yaml just after it.
defaults:
  - _self_
  - _hydra
  - _challenges
  - optimizer: adam
  - backbone: mlp
  - dataset: digits
  - scenario: cil
  - method: finetune
  - logger: wandb
  - experiment: null

seed: 0
memory_budget: null

dataset:
  path: null
  sources: {}
  revision: null
  modalities: null
  max_per_class: null
  max_test_per_class: null
  test_fraction: 0.2
  split_seed: 0
  keep_classes: null
  objective: classify
  scorer: auto
  template: a photo of a {}.
  class_phrases: {}
  question: What is this a picture of?
  parts: null
  image_size: 32
  image_channels: 3
  image_range: null
  sample_rate: 16000
  audio_seconds: 1.0

scenario:
  tasks: null
  limit: null

train:
  epochs: 5
  steps: null
  min_steps: null
  batch_size: 32
  schedule: constant
  reset_optimizer: true
  candidates: seen
  augment: []
  workers: 0
  compile: null
  cuda_graph: false

eval:
  batch_size: 512
  split: test
  validation_fraction: 0.1
  candidates: seen

trainer:
  accelerator: auto
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: 32-true
  gradient_clip_val: null
  sync_batchnorm: null
  deterministic: null
  benchmark: null

threads: null
log_every: 50
checkpoint:
  every_seconds: 600

extra: {}

dry_run: false
run_dir: null
output_root: outputs
data_root: ${oc.env:MMCL_DATA_ROOT,data}
cache_dir: ${oc.env:MMCL_CACHE_DIR,${oc.env:XDG_CACHE_HOME,'~/.cache'}/mmcl-bench}
