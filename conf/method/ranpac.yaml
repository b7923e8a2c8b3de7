# RanPAC: ridge regression on a random expansion of pretrained features
_target_: mmcl_bench.methods.architecture.ranpac.RanPAC
width: 2000
ridge: null  # searched after each task
