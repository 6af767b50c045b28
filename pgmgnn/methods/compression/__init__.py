"""Elimination along a sweep, with the table over the frontier kept as a tensor train."""
