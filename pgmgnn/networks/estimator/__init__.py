"""The network that `replicas=0` runs: a `GatedGNN`, and a judge that states its error."""
