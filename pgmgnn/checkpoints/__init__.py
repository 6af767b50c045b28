"""Trained weights on disk, and the networks that they describe."""
