"""The chains that check and refine the network, and importance sampling for many rows."""
