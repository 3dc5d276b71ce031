"""Copies of a run's doodles, by people or by a simulated hand: reading, scoring and keeping them."""
