"""Pretrained backbones. They need the `pretrained` extra, which is imported only when one is built."""
