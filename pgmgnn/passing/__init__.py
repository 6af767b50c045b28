"""Message passing on pruned models: the factor update, free energies, replicas and decoding."""
