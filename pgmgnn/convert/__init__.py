"""From pgmpy to a model and back, and from a model to a PyG graph."""
