"""Mirrors of a run's record: W&B, CSV and TensorBoard."""
