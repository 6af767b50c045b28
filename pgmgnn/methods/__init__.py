"""A folder for each algorithm, with its kernels. `method.py` says what they have in common."""
