"""Exact steps that make a model smaller, each of which can be undone on the answer."""
