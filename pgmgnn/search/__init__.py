"""Local search that every approximate engine's MAP state goes through."""
