"""Running the replica network on a model: reduce, predict on the core, and recover the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch_geometric.data import Batch

from pgmgnn.elimination.reduction import Reduction, reduce
from pgmgnn.io.pyg.factor_graph import with_zeros
from pgmgnn.methods.decoded import DecodingSolver
from pgmgnn.methods.exact import ExactSolver
from pgmgnn.methods.method import MarginalEstimate, ModeEstimate, each_possible
from pgmgnn.model.arrays import Ints
from pgmgnn.model.factors import Beliefs, Factors, side_by_side
from pgmgnn.networks.corrected_bp.backends import inference_backend
from pgmgnn.networks.general.replicas.inputs import ReplicaInput, replica_input
from pgmgnn.networks.general.replicas.network import ReplicaNetwork
from pgmgnn.networks.general.replicas.runs import default_replicas
from pgmgnn.networks.network import predicting
from pgmgnn.propagation.fitting import fitted
from pgmgnn.runtime.budget import Budget
from pgmgnn.runtime.memory import require_memory
from pgmgnn.search.decoding import decode
from pgmgnn.simplify.balancing import balance


@dataclass(frozen=True)
class ReplicaSolver:
    network: ReplicaNetwork
    replicas: int | None = None

    def __post_init__(self) -> None:
        if self.replicas is not None and not (
            isinstance(self.replicas, int) and 1 <= self.replicas <= 1000
        ):
            raise ValueError(f"replicas must be an integer from 1 to 1000, not {self.replicas!r}")

    def marginals(self, batch: Sequence[Factors], budget: Budget) -> list[MarginalEstimate | None]:
        reductions = each_possible(reduce, batch)
        cores = [one.core for one in reductions if one is not None and one.core.num_variables]
        answers = iter(self.core_beliefs(cores) if cores else [])

        def recover(reduction: Reduction) -> MarginalEstimate:
            exact = reduction.core.num_variables == 0
            nothing = Beliefs(np.zeros(0), np.zeros(0)), reduction.core.constant
            beliefs, log_z = nothing if exact else next(answers)
            return MarginalEstimate(reduction.expand(beliefs).states, log_z, exact)

        return [None if reduction is None else recover(reduction) for reduction in reductions]

    def factor_marginals(self, factors: Factors, budget: Budget) -> MarginalEstimate:
        reduction = reduce(factors)
        if not reduction.core.num_variables:
            return ExactSolver().factor_marginals(factors, budget)
        ((beliefs, log_z),) = self.core_beliefs([reduction.core])
        beliefs = reduction.expand(beliefs)
        entries = factors.pooled(fitted(factors.unshared(), beliefs))
        return MarginalEstimate(beliefs.states, log_z, entries=entries)

    def mode(self, factors: Factors, budget: Budget) -> ModeEstimate:
        def decode_core(core: Factors) -> Ints:
            ((beliefs, _),) = self.core_beliefs([core])
            with np.errstate(divide="ignore"):
                return decode(core, np.log(beliefs.states), np.log(beliefs.entries))

        return DecodingSolver(decode_core).mode(factors, budget)

    def core_beliefs(self, cores: Sequence[Factors]) -> list[tuple[Beliefs, float]]:
        """The beliefs and log Z of each loopy core."""
        cores = [balance(core) for core in cores]
        graphs = [self._input(core) for core in cores]
        batch = graphs[0] if len(graphs) == 1 else Batch.from_data_list(graphs)
        with predicting(len(batch.edge_variable)):
            batch = batch.to(self.network.device)
            backend = inference_backend(batch, side_by_side(cores), maximise=False)
            prediction = self.network(batch, backend)
        states = prediction.state_log_beliefs.exp().cpu().split([len(g.unary) for g in graphs])
        entries = prediction.entry_log_beliefs.exp().cpu().split([len(g.log_table) for g in graphs])
        log_z = prediction.part_log_z.cpu().split([len(g.part_size) for g in graphs])
        return [
            (
                Beliefs(own.numpy(), with_zeros(core, listed.numpy(), 0.0)),
                core.constant + z.sum().item(),
            )
            for core, own, listed, z in zip(cores, states, entries, log_z, strict=True)
        ]

    def _input(self, core: Factors) -> ReplicaInput:
        replicas = self.replicas or default_replicas(core)
        require_memory(core.footprint(per_entry=150 + 25 * replicas, per_edge=600), "the network")
        with predicting(len(core.edge_variable)):
            return replica_input(core, replicas)
