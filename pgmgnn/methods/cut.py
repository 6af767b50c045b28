"""The best state of a binary model with attractive pairs, as a minimum cut."""

from dataclasses import dataclass

from pgmgnn.errors import TooLargeError
from pgmgnn.methods.anytime import mode_by_cut
from pgmgnn.methods.method import Ability, Method, ModeEstimate
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.budget import Budget


@dataclass(frozen=True)
class MinimumCut(Method):
    name = "cut"
    abilities = Ability.MODE | Ability.EXACT

    def mode(self, factors: Factors, budget: Budget) -> ModeEstimate:
        if (estimate := mode_by_cut(factors, budget)) is None:
            raise TooLargeError("no cut proves a best state of this model")
        return estimate
