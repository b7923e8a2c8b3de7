# @package _global_
# Five tasks on the digits, with different modalities and objectives, for mdtil
defaults: [digits, _self_]
dataset:
  parts:
    see: {dataset: digits, modalities: [image]}
    hear: {dataset: digits, modalities: [audio, text], keep_classes: ["0", "1", "2", "3", "4"]}
    answer: {dataset: digit_questions, max_per_class: 400}
    match: {dataset: digit_captions, max_test_per_class: 40}
    all: {dataset: digits, keep_classes: ["5", "6", "7", "8", "9"]}
backbone:
  fusion: attention
