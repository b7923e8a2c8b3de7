"""The Lightning loop over tasks, its callbacks and its checkpoints."""
