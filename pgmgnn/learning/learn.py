"""`learn_parameters`: from a model and a frame to a new model."""

import math
import numbers
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from pgmgnn.engines.frames import FrameRows
from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.inference.engines import AutoInference
from pgmgnn.io.factor_model import as_factor_model
from pgmgnn.io.to_pgmpy import with_tables
from pgmgnn.learning.data import Data
from pgmgnn.learning.directed import learn_network
from pgmgnn.learning.undirected import Unknowns, learn_field
from pgmgnn.methods.method import Ability
from pgmgnn.model.arrays import Flags
from pgmgnn.model.building import tabulated
from pgmgnn.model.factors import Factors
from pgmgnn.model.named import Model
from pgmgnn.runtime.budget import Budget

_JITTER = 0.5


def learn_parameters(
    model: Any,
    frame: pd.DataFrame,
    *,
    engine: Callable[[Any], Any] = AutoInference,
    l2: float = 1e-3,
    time_limit: float | None = None,
) -> Any:
    """A new model of the same type and structure, with the tables of largest penalised likelihood.

    Args:
        model: its tables are the start, and its zeros stay zeros.
        frame: as for `predict`: an empty cell or an absent column is unobserved.
        engine: an engine's class, or an engine whose options to use.
        l2: the log-likelihood of all rows loses `l2 / 2` times each log value squared.
        time_limit: seconds, after which the best tables so far come back.
    """
    budget = Budget.starting_now(time_limit)
    if not isinstance(l2, numbers.Real) or not 0 <= l2 < math.inf:
        raise ValueError(f"l2 must be a number, 0 or more, not {l2!r}")
    start = as_factor_model(model)
    start = start if start.child is None else as_factor_model(tabulated(start))
    inference = engine(start)
    solver = inference._strategy
    rows = FrameRows(frame, start)
    if not solver.can(Ability.COUNTS):
        raise NotImplementedError("this engine has no log Z to learn with; use AutoInference")
    if not len(rows.rows.variables):
        raise ValueError("the frame has no observed cell to learn from")

    unknowns = _unknowns(start)
    data = Data.of(rows, unknowns.to_solve(unknowns.read()), solver)
    unknowns = replace(unknowns, start=_with_symmetry_broken(unknowns, data.is_seen))
    with tqdm(desc="learning", unit=" steps") as bar:

        def show(likelihood: float) -> None:
            bar.set_postfix_str(f"log-likelihood {likelihood:.5f} a row", refresh=False)
            bar.update()

        try:
            if start.child is None:
                learned = learn_field(unknowns, solver, data, l2, budget, show)
            else:
                learned = learn_network(unknowns.start, start.child, data, l2, budget, show)
        except ImpossibleEvidenceError:
            inference.predict_probability(frame)  # names the row
            raise

    parameters = tuple(replace(one, tensor=None) for one in start.parameters)
    result = replace(start, factors=learned, parameters=parameters)
    return result if isinstance(model, Model) else with_tables(model, result)


def _unknowns(model: Model) -> Unknowns:
    """Each factor gets a table of its own, unless it is tied to others or is to stay as it is."""
    keys = 1 + len(model.parameters) + np.arange(model.factors.num_factors)
    is_free = np.arange(len(keys)) < model.num_factors
    keys[~is_free] = 0
    for key, one in enumerate(model.parameters, 1):
        if one.is_tied or one.is_fixed:
            keys[one.factors], is_free[one.factors] = key, one.is_tied and one.unit_table is None
    factors = model.factors.regrouped(keys)
    tables, first = factors.one_per_table()
    free_entries = is_free[first].repeat(tables.table_sizes) & np.isfinite(factors.log_table)
    return Unknowns(
        factors, free_entries, [one for one in model.parameters if one.unit_table is not None]
    )


def _with_symmetry_broken(unknowns: Unknowns, is_seen: Flags) -> Factors:
    """A hidden variable whose states all act alike is a saddle, which no gradient leaves."""
    log_table, random = unknowns.start.log_table.copy(), np.random.default_rng(0)
    tables = unknowns.start.one_per_table()[0]._replace(log_table=log_table)
    is_free = tables._replace(log_table=unknowns.is_free.astype(float))
    for index, (scope, table) in enumerate(tables.tables()):
        hidden = np.flatnonzero(~is_seen[scope]).tolist() if len(scope) > 1 else []
        if any((table == table.take([0], axis)).all() for axis in hidden):
            table += random.normal(0, _JITTER, table.shape) * is_free.table(index)
    return unknowns.start._replace(log_table=log_table)
