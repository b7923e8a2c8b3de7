"""The accuracy matrix and the cost of a run."""
