"""Classifiers: loading them, fine-tuning them and running them fast."""
