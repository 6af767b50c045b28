"""The parts of `fit`: making examples from a user's models, and tuning each kind of network."""
