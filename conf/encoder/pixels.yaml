# Image: two dense layers of 400, from scratch
_target_: mmcl_bench.models.images.MLP
hidden: [400, 400]
dropout: 0.0
