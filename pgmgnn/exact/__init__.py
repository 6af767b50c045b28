"""Exact inference by bucket elimination. It shares nothing with message passing."""
