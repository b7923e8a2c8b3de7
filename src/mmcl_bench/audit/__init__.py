"""Checks of the eight invariants on any method."""
