"""The networks just as the papers have them, for Ising models."""
