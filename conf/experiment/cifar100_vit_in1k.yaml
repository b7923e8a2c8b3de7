# @package _global_
# cifar100_vit on the weights that were tuned on ImageNet-1k, as in CODA-Prompt; needs a GPU, and has not been run
defaults: [cifar100_vit, _self_]
backbone:
  pretrained: google/vit-base-patch16-224
