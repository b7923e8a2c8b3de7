"""Methods that revisit old tasks."""
