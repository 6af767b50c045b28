"""Neural networks, one per file. Each is a solver."""
