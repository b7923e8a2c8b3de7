"""What happens around training: scoring, saving, reporting."""
