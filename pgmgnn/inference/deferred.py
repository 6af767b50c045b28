"""A joint that pgmpy asks for only in order to sample it."""

import secrets
from collections.abc import Callable
from functools import cached_property

import pandas as pd
from pgmpy.factors.discrete import DiscreteFactor

from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.model.domain import Domain


class DeferredJoint(DiscreteFactor):
    """Its table is made, or refused, when it is first read. `sample` needs none."""

    def __init__(
        self,
        domain: Domain,
        positions: Ints,
        solve: Callable[[], DiscreteFactor],
        sample: Callable[..., pd.DataFrame],
    ) -> None:
        self._solve = solve
        self._sample = sample
        self._positions = positions
        states = {domain.variables[at]: list(domain.states(at)) for at in positions.tolist()}
        self.variables = list(states)
        self.cardinality = domain.cardinalities[positions]
        self.store_state_names(self.variables, self.cardinality, states)

    @cached_property
    def values(self) -> Floats:
        return self._solve().values

    def sample(self, n: int, seed: int | None = None) -> pd.DataFrame:
        seed = secrets.randbits(62) if seed is None else seed
        return self._sample(n, seed=seed).iloc[:, self._positions]
