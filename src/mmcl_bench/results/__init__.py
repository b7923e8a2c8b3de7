"""The run record, metric formulas and reports. Nothing here imports torch."""
