"""Objectives, the training loop, and the recipe of each shipped checkpoint."""
