"""Variable elimination: its orders, its kernels, and the reduction of a model to its core."""
