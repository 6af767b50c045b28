"""The named engines. Each only chooses a method.

`model` is a DiscreteMarkovNetwork, FactorGraph, DiscreteBayesianNetwork, JunctionTree or
FactorModel. An engine reads it once, and does not see later changes to it.
"""

from typing import Any

from pgmgnn.inference.adapter import Adapter
from pgmgnn.methods.exact import DEFAULT_MEMORY_LIMIT
from pgmgnn.networks.checkpoint import Checkpoint
from pgmgnn.queries import methods
from pgmgnn.queries.methods import AUTO_MEMORY_LIMIT, DAMPING, MAX_ITERATIONS, TOLERANCE
from pgmgnn.runtime.files import PathLike


class GNNInference(Adapter):
    """Marginals, log Z and MAP from a trained graph neural network, with error bars.

    Args:
        checkpoint: a shipped name, a path or a `Checkpoint`.
        device: where the network runs, such as "cuda".
        replicas: the work to do without a time limit, where 33 is the default and less is faster
            and less accurate. For a checkpoint of the architecture `general`, its runs of BP.
    """

    def __init__(
        self,
        model: Any,
        *,
        checkpoint: Checkpoint | PathLike = "general",
        device: str = "cpu",
        replicas: int | None = None,
    ) -> None:
        super().__init__(model, methods.gnn(checkpoint, device, replicas))


class VMPNNInference(Adapter):
    """MAP from a network that was trained on a free energy, with no labels."""

    def __init__(
        self, model: Any, *, checkpoint: Checkpoint | PathLike = "general-map", device: str = "cpu"
    ) -> None:
        super().__init__(model, methods.vmpnn(checkpoint, device))


class LoopyBPInference(Adapter):
    """Damped sum-product for marginals and the Bethe log Z, and max-product for MAP.

    Args:
        damping: the share of its old value that a log message keeps.
        tolerance: stop once no log message changes by this much; 0 runs every iteration.
    """

    def __init__(
        self,
        model: Any,
        *,
        max_iterations: int = MAX_ITERATIONS,
        damping: float = DAMPING,
        tolerance: float = TOLERANCE,
        device: str = "cpu",
    ) -> None:
        super().__init__(model, methods.bp(max_iterations, damping, tolerance, device))


class TRWInference(Adapter):
    """Tree-reweighted BP, with the options of `LoopyBPInference`.

    Once it has converged, its log Z is an upper bound. That holds for the default weights, which
    come from spanning forests; `factor_weight` gives every factor one weight instead.
    """

    def __init__(
        self,
        model: Any,
        *,
        max_iterations: int = MAX_ITERATIONS,
        damping: float = DAMPING,
        tolerance: float = TOLERANCE,
        device: str = "cpu",
        factor_weight: float | None = None,
    ) -> None:
        method = methods.trw(max_iterations, damping, tolerance, device, factor_weight)
        super().__init__(model, method)


class MPLPInference(Adapter):
    """MAP by max-product linear programming, with an upper bound on the best score.

    Args:
        tolerance: stop once an iteration lowers the bound by less; 0 runs every iteration.
    """

    def __init__(
        self, model: Any, *, max_iterations: int = MAX_ITERATIONS, tolerance: float = TOLERANCE
    ) -> None:
        super().__init__(model, methods.mplp(max_iterations, tolerance))


class ExactInference(Adapter):
    """Exact answers by elimination in log space.

    A query that needs over `memory_limit` bytes raises `TooLargeError` before it allocates.
    """

    def __init__(self, model: Any, *, memory_limit: float = DEFAULT_MEMORY_LIMIT) -> None:
        super().__init__(model, methods.exact(memory_limit))


class AutoInference(Adapter):
    """Exact for each connected part that fits `memory_limit` bytes, and the networks for the rest.

    The result's `.method` says which ran.
    """

    def __init__(
        self, model: Any, *, memory_limit: float = AUTO_MEMORY_LIMIT, device: str = "cpu"
    ) -> None:
        super().__init__(model, methods.auto(memory_limit, device))
