"""Methods that constrain how the model changes."""
