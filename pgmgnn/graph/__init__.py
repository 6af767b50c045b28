"""Models as PyG graphs."""
