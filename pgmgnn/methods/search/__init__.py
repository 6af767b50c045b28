"""The search for a best state, and the bounds that prove one."""
