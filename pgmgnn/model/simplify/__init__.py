"""Steps that make a model smaller or plainer, and can be undone on a result."""
