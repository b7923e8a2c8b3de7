"""The Hydra configuration, installed as `mmcl_bench.conf`."""
