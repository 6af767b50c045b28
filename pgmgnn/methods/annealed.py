"""States from the general V-MPNN."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np

from pgmgnn.errors import TooLargeError
from pgmgnn.methods.anytime import MAX_PRODUCT, affords_network
from pgmgnn.methods.method import Ability, ModeEstimate
from pgmgnn.model.arrays import Ints
from pgmgnn.model.cells import first_states
from pgmgnn.model.factors import Factors
from pgmgnn.networks.network import predicting
from pgmgnn.networks.vmpnn.annealed import AnnealedMaxProduct
from pgmgnn.networks.vmpnn.inputs import annealing_input, typical_scale
from pgmgnn.networks.vmpnn.runs import Runs
from pgmgnn.propagation.wiring import factor_logits, wire
from pgmgnn.runtime.budget import Budget
from pgmgnn.runtime.memory import require_memory
from pgmgnn.search.decoding import decode
from pgmgnn.search.polish import LocalSearch, affordable_reduction

_MOST_DECODINGS = 8


@dataclass(frozen=True)
class AnnealedSolver:
    name = "vmpnn"
    abilities = Ability.MODE

    network: AnnealedMaxProduct

    def mode(self, factors: Factors, budget: Budget) -> ModeEstimate:
        """The runs' states merged, and then with max-product's, so that it is never worse."""
        reduction, states = affordable_reduction(factors, budget), []
        core, random = reduction.core, np.random.default_rng(budget.seed)
        if not core.num_variables:
            values = reduction.expand_values(np.zeros(0, np.int64))
            return ModeEstimate(values, core.constant, exact=True)
        factors = factors.unshared()
        if affords_network(core, budget.share(0.7)):
            with suppress(TooLargeError):
                merged = _merged(core, self.propose(core, random, budget), budget)
                states.append(reduction.expand_values(merged))
        states.append(MAX_PRODUCT.mode(factors, budget).values)
        return ModeEstimate(_merged(factors, states, budget))

    def propose(self, factors: Factors, random: np.random.Generator, budget: Budget) -> list[Ints]:
        """Each run's state, the best first."""
        network = self.network
        require_memory(factors.footprint(per_entry=150, per_edge=5000), "the network")
        with predicting(0):  # its tensors are too thin to share among threads
            graph = annealing_input(factors).to(network.device)
            runs = network(graph, network.jitter(random), random)
        return list(_states(factors, runs, budget))


def _merged(factors: Factors, states: list[Ints], budget: Budget) -> Ints:
    return LocalSearch(factors, states[0], budget).merged(states)


def _states(factors: Factors, runs: Runs, budget: Budget) -> Iterator[Ints]:
    """Each variable takes its likeliest state. If that meets a zero, they choose in turn."""
    wired = cache(lambda: wire(factors.scaled(typical_scale(factors)), maximise=True))
    decodings, has_zero = 0, factors.has_zero().any()
    for run in np.argsort(runs.energies().sum(axis=0), kind="stable"):
        logits = runs.logits[:, run].astype(float)
        values = first_states(factors, logits == 0)
        if has_zero and factors.log_score(values) == -np.inf:
            if decodings == _MOST_DECODINGS or (decodings and not budget.remaining()):
                continue
            entry_logits = factor_logits(wired(), runs.messages[:, run].astype(float), logits)
            values, decodings = decode(factors, logits, entry_logits, budget), decodings + 1
        yield values
