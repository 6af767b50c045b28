"""Answering pgmpy's `CausalInference` where an intervention contradicts the network.

It computes sum_z P(y | x, z) P(z), and hands over each `do(x)` as plain evidence. Where z rules x
out, that evidence is impossible, although P(y | do(x), z) is well defined. Nothing in the call
tells it from a user's, so the intervention is read from the frame of `CausalInference.query`.
"""

import sys
import traceback
from collections.abc import Callable, Hashable

import numpy as np
from pgmpy.factors.discrete import DiscreteFactor
from pgmpy.inference import CausalInference

from pgmgnn.engines.evidence import Evidence
from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.io.to_pgmpy import to_factor
from pgmgnn.model.named import Model


def adjustment_term(
    query: Callable[..., DiscreteFactor],
    model: Model,
    variables: list[Hashable],
    evidence: Evidence,
) -> DiscreteFactor | None:
    """Give the term that `CausalInference` wants for evidence that has proved impossible.

    The result is None if the query did not come from there, so the evidence is truly impossible.
    """
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    caller = next((one for one in frames if one.f_code is CausalInference.query.__code__), None)
    if caller is None or model.child is None:
        return None
    do = caller.f_locals.get("do")
    given = dict(evidence or {})
    if not do or not do.keys() <= given.keys():
        return None
    try:
        return query(variables, given, do={variable: given[variable] for variable in do})
    except ImpossibleEvidenceError:
        weights = caller.f_locals.get("p_z")
        state = caller.f_locals.get("adj_evidence")
        if state is None or weights is None or weights.get_value(**state) > 0:
            raise
    # This z is impossible too, so the term has no weight and any table will do.
    positions = model.domain.positions(variables)
    return to_factor(model.domain, positions, np.ones(model.domain.cardinalities[positions]))
