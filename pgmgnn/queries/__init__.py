"""The questions that users ask, answered with any solver. Evidence arrives as -inf unaries."""
