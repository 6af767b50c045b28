"""The papers' networks as solvers. They run on the whole graph of an Ising model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from pgmgnn.convert.factor_model import FactorModel
from pgmgnn.methods.method import Ability, MarginalEstimate, Method, ModeEstimate
from pgmgnn.model.factors import Factors, side_by_side
from pgmgnn.model.ising import to_ising
from pgmgnn.nn.papers.ising import IsingNetwork
from pgmgnn.runtime.budget import Budget

_MAX_LOG_ODDS = 30.0  # so that no probability rounds to 0 or 1


@dataclass(frozen=True)
class IsingModeSolver(Method):
    name = "vmpnn"
    abilities = Ability.MODE

    network: IsingNetwork

    def check(self, model: FactorModel) -> None:
        self.network.check(model)

    def mode(self, factors: Factors, budget: Budget) -> ModeEstimate:
        return ModeEstimate((self.network.log_odds(to_ising(factors)) > 0).astype(np.int64))


class IsingMarginalSolver(IsingModeSolver):
    name = "gnn"
    abilities = Ability.MARGINALS | Ability.MODE | Ability.BATCHES

    def marginals(self, batch: Sequence[Factors], budget: Budget) -> list[MarginalEstimate | None]:
        if not batch:
            return []
        log_odds = self.network.log_odds(to_ising(side_by_side(batch)))
        both_states = np.outer(log_odds.clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS), [-1, 1])
        ends = np.cumsum([len(factors.unary) for factors in batch])
        return [MarginalEstimate(part) for part in np.split(expit(both_states).ravel(), ends[:-1])]
