"""Data sets to a stream of tasks."""
