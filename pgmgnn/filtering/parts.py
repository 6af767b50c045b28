"""A network whose parts share no arrow. Each has its own filter, and is exact if it can be."""

from dataclasses import dataclass, replace

import numpy as np

from pgmgnn.execution.plan import joined_methods
from pgmgnn.filtering.steps import Filter
from pgmgnn.methods.method import MarginalEstimate
from pgmgnn.model.arrays import Ints


@dataclass(frozen=True, eq=False)
class PartsFilter:
    filters: list[Filter]
    variables: list[Ints]  # of each part
    state_order: Ints  # where each of a step's states stands among those of the parts in turn

    def step(self, findings: Ints) -> tuple["PartsFilter", MarginalEstimate]:
        pairs = zip(self.filters, self.variables, strict=True)
        filters, found = zip(*(one.step(findings[own]) for one, own in pairs), strict=True)
        errors = [0 * one.probabilities if one.exact else one.error for one in found]
        has_errors = all(error is not None for error in errors)
        log_zs = [one.log_z for one in found]
        estimate = MarginalEstimate(
            np.concatenate([one.probabilities for one in found])[self.state_order],
            None if None in log_zs else sum(log_zs),
            all(one.exact for one in found),
            all(one.converged for one in found),
            joined_methods([one.method for one in found]),
            np.concatenate(errors)[self.state_order] if has_errors else None,
            sum(one.log_z_error or 0.0 for one in found) if has_errors else None,
        )
        return replace(self, filters=list(filters)), estimate
