"""The seven engines. Each declares its options once, for the library and the command line alike."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from pgmgnn.convert.factor_model import AnyModel
from pgmgnn.engines.arguments import real_number, whole_number
from pgmgnn.engines.explanations import ExplanationCalls
from pgmgnn.engines.learned import (
    checkpoint_strategy,
    for_auto,
    lazy_compression,
    module_strategy,
    refuse_unused,
)
from pgmgnn.engines.likelihoods import LikelihoodCalls
from pgmgnn.engines.picture.calls import PlotCalls
from pgmgnn.engines.streams import StreamCalls
from pgmgnn.methods.elimination.method import DEFAULT_MEMORY_LIMIT, ExactSolver
from pgmgnn.methods.propagation.method import BeliefPropagation, TreeReweighted
from pgmgnn.methods.search.method import AnytimeSolver, MinimumCut
from pgmgnn.methods.search.mplp_method import MPLP as MPLPMethod
from pgmgnn.nn.checkpoint import CheckpointSource
from pgmgnn.planning.strategy import Strategy
from pgmgnn.runtime.devices import usable_device

if TYPE_CHECKING:
    from torch.nn import Module

_MAX_ITERATIONS = 1000
_DAMPING = 0.5
_TOLERANCE = 1e-8


class Engine(StreamCalls, PlotCalls, ExplanationCalls, LikelihoodCalls):
    """A model and a strategy. Each group of calls has a file of its own."""


class Auto(Engine):
    def __init__(
        self,
        model: AnyModel,
        *,
        memory_limit: float = 2**30,
        device: str = "cpu",
        checkpoint: CheckpointSource = "general",
    ) -> None:
        """Read the model once. Later changes to it are not seen.

        Args:
            model: A pgmpy network or factor graph, or a `FactorModel`.
            memory_limit: The bytes that one elimination may use.
            device: Where the networks run, such as "cuda".
            checkpoint: A checkpoint from `fit`, its path or a `GatedGNN`, for the parts that
                elimination cannot take. One that was tuned for MAP stands in for "general-map".

        Raises:
            InvalidModelError: If the model defines no distribution.
            ValueError: If an option is not valid.
        """
        summing, maximising = for_auto(checkpoint, usable_device(device))
        elimination = ExactSolver(_bytes(memory_limit), has_fallback=True)
        search = AnytimeSolver(maximising.mode_method)
        compression = lazy_compression(elimination.memory_limit)
        methods = MinimumCut(), elimination, compression, summing.lazy_sampler(), search
        super().__init__(model, Strategy("auto", methods, elimination))


class Exact(Engine):
    def __init__(self, model: AnyModel, *, memory_limit: float = DEFAULT_MEMORY_LIMIT) -> None:
        """Read the model once. Later changes to it are not seen.

        Args:
            model: A pgmpy network or factor graph, or a `FactorModel`.
            memory_limit: The bytes that one elimination may use. A query that needs more raises
                `TooLargeError` before it allocates.

        Raises:
            InvalidModelError: If the model defines no distribution.
            ValueError: If an option is not valid.
        """
        elimination = ExactSolver(_bytes(memory_limit))
        super().__init__(model, Strategy("exact", (elimination,), elimination))


class GNN(Engine):
    def __init__(
        self,
        model: AnyModel,
        *,
        checkpoint: CheckpointSource = "general",
        device: str = "cpu",
        refine: bool = True,
        replicas: int | None = None,
        network: "Module | None" = None,
        mapping: str = "state",
    ) -> None:
        """Read the model once. Later changes to it are not seen.

        Args:
            model: A pgmpy network or factor graph, or a `FactorModel`.
            checkpoint: The name of a shipped network, a path, a `Checkpoint` or a `GatedGNN`.
            device: Where the network runs, such as "cuda".
            refine: Whether chains check and refine the network's answer. Without them it comes in
                milliseconds, and its error bars are the network's own.
            replicas: The chains' work without a time limit, up to 1000. The default is 33, and 0
                is the same as `refine=False`.
            network: A torch module to use in place of a checkpoint. It takes a batch of `to_pyg`'s
                graphs to one logit for each state, and its answer is used as it is.
            mapping: Which of `to_pyg`'s graphs `network` reads.

        Raises:
            InvalidModelError: If the model defines no distribution.
            ValueError: If an option is not valid, or the checkpoint cannot read this model.
        """
        if not refine:
            refuse_unused("beside refine=False", replicas=bool(replicas))
        strategy = _learned(
            "gnn", checkpoint, "general", device, network, mapping, replicas, refine
        )
        super().__init__(model, strategy)


class VMPNN(Engine):
    def __init__(
        self,
        model: AnyModel,
        *,
        checkpoint: CheckpointSource = "general-map",
        device: str = "cpu",
        network: "Module | None" = None,
        mapping: str = "state",
    ) -> None:
        """Read the model once. Later changes to it are not seen.

        Args:
            model: A pgmpy network or factor graph, or a `FactorModel`.
            checkpoint: The name of a shipped network, a path, a `Checkpoint` or a `VMPNN`. One that
                was trained for marginals gives the state that is decoded from those.
            device: Where the network runs, such as "cuda".
            network: A torch module to use in place of a checkpoint. It takes a batch of `to_pyg`'s
                graphs to one logit for each state. The search starts from the highest logits.
            mapping: Which of `to_pyg`'s graphs `network` reads.

        Raises:
            InvalidModelError: If the model defines no distribution.
            ValueError: If an option is not valid, or the checkpoint cannot read this model.
        """
        strategy = _learned("vmpnn", checkpoint, "general-map", device, network, mapping)
        super().__init__(model, strategy)


class LoopyBP(Engine):
    def __init__(
        self,
        model: AnyModel,
        *,
        max_iterations: int = _MAX_ITERATIONS,
        damping: float = _DAMPING,
        tolerance: float = _TOLERANCE,
        device: str = "cpu",
    ) -> None:
        """Read the model once. Later changes to it are not seen.

        Args:
            model: A pgmpy network or factor graph, or a `FactorModel`.
            max_iterations: The most sweeps over all the factors.
            damping: The share of its old value that a log message keeps.
            tolerance: It stops once no log message changes by this much. With 0 it runs every
                iteration, and gives no warning.
            device: Where the messages are passed, such as "cuda".

        Raises:
            InvalidModelError: If the model defines no distribution.
            ValueError: If an option is not valid.
        """
        method = BeliefPropagation(*_sweeps(max_iterations, damping, tolerance, device))
        super().__init__(model, Strategy("bp", (method,), must_settle=tolerance > 0))


class TRW(Engine):
    def __init__(
        self,
        model: AnyModel,
        *,
        max_iterations: int = _MAX_ITERATIONS,
        damping: float = _DAMPING,
        tolerance: float = _TOLERANCE,
        device: str = "cpu",
        factor_weight: float | None = None,
    ) -> None:
        """Read the model once. Later changes to it are not seen.

        Args:
            model: A pgmpy network or factor graph, or a `FactorModel`.
            max_iterations: The most sweeps over all the factors.
            damping: The share of its old value that a log message keeps.
            tolerance: It stops once no log message changes by this much. With 0 it runs every
                iteration, and gives no warning.
            device: Where the messages are passed, such as "cuda".
            factor_weight: One weight for every factor, in place of those from spanning forests.
                log Z is then no longer a bound.

        Raises:
            InvalidModelError: If the model defines no distribution.
            ValueError: If an option is not valid.
        """
        if factor_weight is not None:
            factor_weight = real_number(factor_weight, "factor_weight", "(0, 1]")
        method = TreeReweighted(*_sweeps(max_iterations, damping, tolerance, device), factor_weight)
        super().__init__(model, Strategy("trw", (method,), must_settle=tolerance > 0))


class MPLP(Engine):
    def __init__(
        self,
        model: AnyModel,
        *,
        max_iterations: int = _MAX_ITERATIONS,
        tolerance: float = _TOLERANCE,
    ) -> None:
        """Read the model once. Later changes to it are not seen.

        Args:
            model: A pgmpy network or factor graph, or a `FactorModel`.
            max_iterations: The most sweeps over all the factors.
            tolerance: It stops once a sweep lowers the bound by less than this. With 0 it runs
                every iteration, and gives no warning.

        Raises:
            InvalidModelError: If the model defines no distribution.
            ValueError: If an option is not valid.
        """
        iterations, _, tolerance, _ = _sweeps(max_iterations, 0.0, tolerance, "cpu")
        method = MPLPMethod(iterations, tolerance)
        super().__init__(model, Strategy("mplp", (method,), must_settle=tolerance > 0))


ENGINES: dict[str, Callable[..., Engine]] = {
    "auto": Auto,
    "gnn": GNN,
    "vmpnn": VMPNN,
    "bp": LoopyBP,
    "trw": TRW,
    "mplp": MPLP,
    "exact": Exact,
}


def _bytes(memory_limit: float) -> float:
    return real_number(memory_limit, "memory_limit", "(0, inf]", " of bytes")


def _sweeps(
    max_iterations: int, damping: float, tolerance: float, device: str
) -> tuple[int, float, float, str]:
    return (
        whole_number(max_iterations, "max_iterations", 1),
        real_number(damping, "damping", "[0, 1)"),
        real_number(tolerance, "tolerance", "[0, inf)"),
        usable_device(device),
    )


def _learned(
    name: str,
    checkpoint: CheckpointSource,
    default: str,
    device: str,
    network: "Module | None",
    mapping: str,
    replicas: int | None = None,
    refine: bool = True,
) -> Strategy:
    device = usable_device(device)
    if network is None:
        refuse_unused("without network", mapping=mapping != "state")
        return checkpoint_strategy(name, checkpoint, device, replicas, refine)
    refuse_unused("beside network", checkpoint=checkpoint != default, replicas=bool(replicas))
    return module_strategy(name, network, mapping, device)
