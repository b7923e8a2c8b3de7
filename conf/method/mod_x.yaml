# Mod-X: keeps the old model's image-text cosines in retrieval
_target_: mmcl_bench.methods.adaptation.mod_x.ModX
strength: 5600.0  # the authors' 20 on a sum over 280 rows, for a mean
