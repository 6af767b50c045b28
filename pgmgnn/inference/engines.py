"""The seven engines as pgmpy `Inference` classes. `pgmgnn.engines.named` has their options."""

from pgmgnn.engines import named
from pgmgnn.inference.adapter import Adapter


class AutoInference(named.Auto, Adapter):
    """Exact answers for each connected part that fits the limits, and the networks for the rest.

    This is the engine to start with. A result's `.method` says what ran.

    Examples:
        >>> from pgmgnn import AutoInference, ising_model
        >>> AutoInference(ising_model("grid", 25, seed=0)).marginals().method
        'exact'
    """


class ExactInference(named.Exact, Adapter):
    """Exact answers by variable elimination in log space, or a refusal, and never an estimate."""


class GNNInference(named.GNN, Adapter):
    """Marginals, log Z and best states from graph neural networks, with error bars.

    By default a network weighs what loopy BP and a tempered sampler have found. A part that is
    small enough to eliminate at once is solved exactly.

    Examples:
        >>> from pgmgnn import GNNInference, ising_model
        >>> result = GNNInference(ising_model("complete", 20, seed=0), replicas=2).marginals()
        >>> result.exact, 0 < result.error[0] < 1
        (False, True)
    """


class VMPNNInference(named.VMPNN, Adapter):
    """The most probable state, from a network that was trained without labels and a search."""


class LoopyBPInference(named.LoopyBP, Adapter):
    """Damped sum-product for marginals and the Bethe log Z, and max-product for best states."""


class TRWInference(named.TRW, Adapter):
    """Tree-reweighted belief propagation. Once it has converged, its log Z is an upper bound."""


class MPLPInference(named.MPLP, Adapter):
    """The most probable state by max-product linear programming, with a bound on the best score."""
