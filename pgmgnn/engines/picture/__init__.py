"""The picture of a model that an engine's `plot` draws: what to show, where, and how."""
