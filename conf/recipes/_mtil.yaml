# For both orders of MTIL.
methods:
  adapters, o_lora:
    backbone.lora_rank: 8
  rail:
    method.width: 15000
  wise_ft:
    method.strength: 0.2
  zscl:
    method.reference: [mini_imagenet, flickr8k]  # in place of the authors' ImageNet and Conceptual Captions
