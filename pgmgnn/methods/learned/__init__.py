"""The trained networks as methods."""
