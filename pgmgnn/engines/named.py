"""The seven engines. Each declares its options once, for the library and the command line alike."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from pgmgnn.engines.arguments import real_number, whole_number
from pgmgnn.engines.engine import Engine
from pgmgnn.execution.strategy import Strategy
from pgmgnn.io.factor_model import AnyModel
from pgmgnn.methods.anytime import AnytimeSolver
from pgmgnn.methods.bp import BeliefPropagation
from pgmgnn.methods.cut import MinimumCut
from pgmgnn.methods.exact import DEFAULT_MEMORY_LIMIT, ExactSolver
from pgmgnn.methods.lazy import Lazy
from pgmgnn.methods.method import Ability
from pgmgnn.methods.mplp import MPLP as MPLPMethod
from pgmgnn.methods.trw import TreeReweighted
from pgmgnn.networks.checkpoint import Checkpoint, as_checkpoint, shipped_names
from pgmgnn.runtime.budget import off_the_clock
from pgmgnn.runtime.devices import usable_device
from pgmgnn.runtime.files import PathLike

if TYPE_CHECKING:
    from pgmgnn.networks.network import Network

_MAX_ITERATIONS = 1000
_DAMPING = 0.5
_TOLERANCE = 1e-8
_SAMPLER = (
    Ability.MARGINALS
    | Ability.COUNTS
    | Ability.DRAWS
    | Ability.ERRORS
    | Ability.MORE_TIME
    | Ability.ACCURACY
)


class Auto(Engine):
    def __init__(
        self, model: AnyModel, *, memory_limit: float = 2**30, device: str = "cpu"
    ) -> None:
        """Read the model once. Later changes to it are not seen.

        Args:
            model: A pgmpy network or factor graph, or a `FactorModel`.
            memory_limit: The bytes that one elimination may use.
            device: Where the networks run, such as "cuda".

        Raises:
            InvalidModelError: If the model defines no distribution.
            ValueError: If an option is not valid.
        """
        device = usable_device(device)
        elimination = ExactSolver(_bytes(memory_limit), has_fallback=True)
        sampler = Lazy("gnn", _SAMPLER, 1.0, partial(_shipped_method, "general", device))
        search = AnytimeSolver(partial(_shipped_method, "general-map", device))
        methods = MinimumCut(), elimination, sampler, search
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
        checkpoint: Checkpoint | PathLike = "general",
        device: str = "cpu",
        replicas: int | None = None,
    ) -> None:
        """Read the model once. Later changes to it are not seen.

        Args:
            model: A pgmpy network or factor graph, or a `FactorModel`.
            checkpoint: The name of a shipped network, a path, or a `Checkpoint`.
            device: Where the network runs, such as "cuda".
            replicas: The sampler's work without a time limit, from 1 to 1000. The default is 33.

        Raises:
            InvalidModelError: If the model defines no distribution.
            ValueError: If an option is not valid, or the checkpoint cannot read this model.
        """
        super().__init__(model, _learned("gnn", checkpoint, usable_device(device), replicas))


class VMPNN(Engine):
    def __init__(
        self,
        model: AnyModel,
        *,
        checkpoint: Checkpoint | PathLike = "general-map",
        device: str = "cpu",
    ) -> None:
        """Read the model once. Later changes to it are not seen.

        Args:
            model: A pgmpy network or factor graph, or a `FactorModel`.
            checkpoint: The name of a shipped network, a path, or a `Checkpoint`.
            device: Where the network runs, such as "cuda".

        Raises:
            InvalidModelError: If the model defines no distribution.
            ValueError: If an option is not valid, or the checkpoint cannot read this model.
        """
        super().__init__(model, _learned("vmpnn", checkpoint, usable_device(device)))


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
    name: str, checkpoint: Checkpoint | PathLike, device: str, replicas: int | None = None
) -> Strategy:
    from pgmgnn.methods.learned import solver_for  # torch takes seconds to import.

    if isinstance(checkpoint, str) and checkpoint in shipped_names():
        network = _load_shipped(checkpoint, device)
    else:
        network = _load(checkpoint, device)
    return Strategy(name, (solver_for(network, replicas),), check=network.check)


def _load(checkpoint: Checkpoint | PathLike, device: str) -> "Network":
    from pgmgnn.networks.architectures import to_network

    return to_network(as_checkpoint(checkpoint), device)


# Queries leave a network as it is, so engines can share one. A user's file may change.
_load_shipped = cache(_load)


@cache
def _shipped_method(name: str, device: str) -> Any:
    with off_the_clock():
        return _learned(name, name, device).methods[0]
