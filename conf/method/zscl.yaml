# ZSCL: distils the original dual encoder on reference data, and averages weights
_target_: mmcl_bench.methods.adaptation.zscl.ZSCL
strength: 1.0
reference: flickr8k  # or a list of data sets, or a mapping to their options
temperature: 2.0
weight_penalty: 1.0
snapshots: 10
