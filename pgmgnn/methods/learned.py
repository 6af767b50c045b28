"""Which solver runs each kind of network."""

from pgmgnn.methods.annealed import AnnealedSolver
from pgmgnn.methods.general import GeneralSolver
from pgmgnn.methods.ising import IsingMarginalSolver, IsingModeSolver
from pgmgnn.methods.method import Method
from pgmgnn.networks.gated.network import GatedNetwork
from pgmgnn.networks.general.network import GeneralNetwork
from pgmgnn.networks.ising import IsingNetwork
from pgmgnn.networks.network import Network
from pgmgnn.networks.vmpnn.annealed import AnnealedMaxProduct
from pgmgnn.sampling.ensemble import Effort

_USUAL_REPLICAS = 33


def solver_for(network: Network, replicas: int | None = None) -> Method:
    if replicas is not None and not (isinstance(replicas, int) and 1 <= replicas <= 1000):
        raise ValueError(f"replicas must be an integer from 1 to 1000, not {replicas!r}")
    match network:
        case GeneralNetwork():
            return GeneralSolver(network, Effort((replicas or _USUAL_REPLICAS) / _USUAL_REPLICAS))
        case _ if replicas is not None:
            raise ValueError("only the general network has replicas")
        case AnnealedMaxProduct():
            return AnnealedSolver(network)
        case GatedNetwork():
            return IsingMarginalSolver(network)
        case IsingNetwork():
            return IsingModeSolver(network)
    raise TypeError(f"no solver runs a {type(network).__name__}")
