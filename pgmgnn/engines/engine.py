"""An engine with every call that needs no pgmpy."""

from pgmgnn.engines.distributions import DistributionCalls
from pgmgnn.engines.predictions import FrameCalls


class Engine(DistributionCalls, FrameCalls):
    """A model and a strategy. Each group of calls has a file of its own."""
