"""Generated models, and exact answers to train on."""
