"""Message passing with no learning: the baselines."""
