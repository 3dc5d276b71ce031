"""Showing a run to a reader."""
