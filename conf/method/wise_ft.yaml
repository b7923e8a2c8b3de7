# WiSE-FT: blends the weights from before and after each task
_target_: mmcl_bench.methods.adaptation.wise_ft.WiseFT
strength: 0.5  # the share of the weights from before
