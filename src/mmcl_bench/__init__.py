"""The experiment runner for multimodal continual learning. The Python API is `mmcl_bench.api`."""
