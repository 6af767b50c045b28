"""One protocol, and the short compositions that implement it."""
