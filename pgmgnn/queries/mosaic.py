"""One estimate for a whole model, put together from those of its pieces."""

from collections.abc import Iterable

import numpy as np

from pgmgnn.methods.method import MarginalEstimate
from pgmgnn.model.arrays import Flags, owners
from pgmgnn.model.factors import Factors
from pgmgnn.simplify.submodel import Submodel


class Mosaic:
    """The states of variables that no piece covers keep probability 0."""

    def __init__(self, factors: Factors) -> None:
        self._probabilities, self._error = np.zeros((2, len(factors.unary)))
        self._estimates: list[MarginalEstimate] = []
        self._summands: list[MarginalEstimate] = []

    def add_constant(self, model: Submodel, is_whole: bool) -> None:
        """What pruning settled. Unless the parts of `model` are all there is, Z is unknown."""
        self._probabilities[model.certain] = 1.0
        log_z = model.factors.constant if is_whole else None
        self._summands.append(MarginalEstimate(np.zeros(0), log_z, exact=True))

    def add_part(self, part: Submodel, estimate: MarginalEstimate) -> None:
        self._write(part, estimate, slice(None))
        self._summands.append(estimate)

    def add_barren(self, model: Submodel, estimate: MarginalEstimate, variables: Flags) -> None:
        """Only the marginals of these variables, of the whole model's. They have no part in Z."""
        self._probabilities[model.certain] = 1.0
        self._write(model, estimate, variables[model.variables][owners(model.factors.state_start)])

    def estimate(self) -> MarginalEstimate:
        estimates, summands = self._estimates, self._summands
        has_error = all(one.exact or one.error is not None for one in estimates)
        return MarginalEstimate(
            self._probabilities,
            total(one.log_z for one in summands),
            all(one.exact for one in estimates),
            all(one.converged for one in estimates),
            joined_methods(one.method for one in estimates),
            self._error if has_error else None,
            # Like parts err alike, so their errors add up in full.
            total(0.0 if one.exact else one.log_z_error for one in summands),
        )

    def _write(self, model: Submodel, estimate: MarginalEstimate, own: Flags | slice) -> None:
        self._probabilities[model.states[own]] = estimate.probabilities[own]
        if estimate.error is not None and not estimate.exact:
            self._error[model.states[own]] = estimate.error[own]
        self._estimates.append(estimate)


def total(terms: Iterable[float | None]) -> float | None:
    """None if any term is."""
    terms = list(terms)
    known = [term for term in terms if term is not None]
    return float(sum(known)) if len(known) == len(terms) else None


def joined_methods(methods: Iterable[str | None]) -> str | None:
    names = {name for method in methods if method for name in method.split("+")}
    return "+".join(sorted(names)) or None
