"""An engine with every call that needs no pgmpy."""

from pgmgnn.engines.likelihoods import LikelihoodCalls
from pgmgnn.engines.plotting import PlotCalls
from pgmgnn.engines.streams import StreamCalls


class Engine(StreamCalls, PlotCalls, LikelihoodCalls):
    """A model and a strategy. Each group of calls has a file of its own."""
