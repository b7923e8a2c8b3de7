# @package _global_
# docs/challenges.md explains these.
diagnostics:  # null: on where it is cheap
  modalities: null
  gradient_share: null
  alignment: null
  routing: null
  probes: null

missing:  # the share of samples without the modality: one rate, or a list of one for each task
  train: {image: null, audio: null, text: null}
  test: {image: null, audio: null, text: null}
