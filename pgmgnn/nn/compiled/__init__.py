"""`GatedGNN`'s steps and their gradients, compiled for the CPU.

A step is some hundred small operations, and torch spends longer on starting them than on their
arithmetic. `pgmgnn.nn.gated_gnn` has the equations, and property tests hold the two forms equal.
Only `unrolling` imports torch.
"""
