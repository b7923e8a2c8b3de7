"""Composing and checking a run's configuration. Nothing here imports torch."""
