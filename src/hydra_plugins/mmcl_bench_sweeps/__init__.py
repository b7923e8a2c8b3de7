"""Hydra loads sweepers and launchers only from this namespace."""
