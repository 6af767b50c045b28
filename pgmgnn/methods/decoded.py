"""MAP from whatever decodes a loopy core."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pgmgnn.elimination.reduction import reduce
from pgmgnn.methods.method import ModeEstimate
from pgmgnn.model.arrays import Ints
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.budget import Budget


@dataclass(frozen=True)
class DecodingSolver:
    """Maximise out all but the loopy core, decode that, and backtrack. A forest comes out exact."""

    decode_core: Callable[[Factors], Ints]

    def mode(self, factors: Factors, budget: Budget) -> ModeEstimate:
        reduction = reduce(factors, maximise=True)
        core = reduction.core
        if core.num_variables:
            return ModeEstimate(reduction.expand_values(self.decode_core(core)))
        values = reduction.expand_values(np.zeros(0, np.int64))
        return ModeEstimate(values, core.constant, exact=True)
