"""The methods of inference by name: each one's options, and the solver that they make."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

from pgmgnn.io.factor_model import FactorModel
from pgmgnn.methods.anytime import AnytimeSolver
from pgmgnn.methods.auto import AutoSolver, itself
from pgmgnn.methods.bp import BeliefPropagation
from pgmgnn.methods.exact import DEFAULT_MEMORY_LIMIT, ExactSolver
from pgmgnn.methods.method import MarginalSolver, ModeSolver, ProposingSolver
from pgmgnn.methods.mplp import MPLP
from pgmgnn.methods.trw import TreeReweighted
from pgmgnn.networks.checkpoint import Checkpoint, as_checkpoint, shipped_names
from pgmgnn.runtime.budget import off_the_clock
from pgmgnn.runtime.devices import usable_device
from pgmgnn.runtime.files import PathLike

if TYPE_CHECKING:
    from pgmgnn.networks.network import Network

AUTO_MEMORY_LIMIT = 2**30
MAX_ITERATIONS, DAMPING, TOLERANCE = 1000, 0.5, 1e-8
_SHIPPED = shipped_names()


@dataclass(frozen=True)
class Method:
    name: str  # a result's `.method`, unless the solver says what ran
    solver: MarginalSolver | ModeSolver
    must_settle: bool = False  # whether to warn of an iteration that does not
    has_errors: bool = True  # whether its marginals can say how wrong they may be
    check: Callable[[FactorModel], None] | None = None  # raises for a model that it cannot take

    @cached_property
    def sums(self) -> bool:
        """Kept, since testing for a protocol takes as long as a small query."""
        return isinstance(self.solver, MarginalSolver)


def auto(memory_limit: float = AUTO_MEMORY_LIMIT, device: str = "cpu") -> Method:
    device = usable_device(device)
    marginals, modes = (partial(_shipped_solver, one, device) for one in ("general", "general-map"))
    elimination = ExactSolver(memory_limit, has_fallback=True)
    return Method("exact", AutoSolver(elimination, marginals, partial(AnytimeSolver, modes)))


def exact(memory_limit: float = DEFAULT_MEMORY_LIMIT) -> Method:
    return Method("exact", ExactSolver(memory_limit))


def gnn(
    checkpoint: Checkpoint | PathLike = "general", device: str = "cpu", replicas: int | None = None
) -> Method:
    return _learned("gnn", checkpoint, usable_device(device), replicas)


def vmpnn(checkpoint: Checkpoint | PathLike = "general-map", device: str = "cpu") -> Method:
    method = _learned("vmpnn", checkpoint, usable_device(device))
    if isinstance(method.solver, ProposingSolver):
        return replace(method, solver=AnytimeSolver(partial(itself, method.solver)))
    return method


def bp(
    max_iterations: int = MAX_ITERATIONS,
    damping: float = DAMPING,
    tolerance: float = TOLERANCE,
    device: str = "cpu",
) -> Method:
    solver = BeliefPropagation(max_iterations, damping, tolerance, usable_device(device))
    return Method("bp", solver, must_settle=tolerance > 0, has_errors=False)


def trw(
    max_iterations: int = MAX_ITERATIONS,
    damping: float = DAMPING,
    tolerance: float = TOLERANCE,
    device: str = "cpu",
    factor_weight: float | None = None,
) -> Method:
    device = usable_device(device)
    solver = TreeReweighted(max_iterations, damping, tolerance, device, factor_weight)
    return Method("trw", solver, must_settle=tolerance > 0, has_errors=False)


def mplp(max_iterations: int = MAX_ITERATIONS, tolerance: float = TOLERANCE) -> Method:
    return Method("mplp", MPLP(max_iterations, tolerance), must_settle=tolerance > 0)


METHODS: dict[str, Callable[..., Method]] = {
    make.__name__: make for make in (auto, gnn, vmpnn, bp, trw, mplp, exact)
}


def _learned(
    name: str, checkpoint: Checkpoint | PathLike, device: str, replicas: int | None = None
) -> Method:
    from pgmgnn.methods.learned import solver_for  # torch takes seconds to import

    if isinstance(checkpoint, str) and checkpoint in _SHIPPED:
        network = _load_shipped(checkpoint, device)
    else:
        network = _load(checkpoint, device)
    return Method(name, solver_for(network, replicas), check=network.check)


def _load(checkpoint: Checkpoint | PathLike, device: str) -> "Network":
    from pgmgnn.networks.architectures import to_network

    return to_network(as_checkpoint(checkpoint), device)


# Queries leave a network as it is, so engines can share one. A user's file may change.
_load_shipped = cache(_load)


@cache
def _shipped_solver(name: str, device: str) -> Any:
    with off_the_clock():
        return _learned(name, name, device).solver
