"""Recognising pairwise tables that favour like labels, from their values alone."""

import numpy as np

from pgmgnn.model.arrays import Floats
from pgmgnn.model.factors import Factors

_ROUNDING = 1e-13
_FEW_FACTORS = 16  # a table with fewer is not worth a look


def distances(shape: tuple[int, ...], cap: float) -> Floats:
    """min(|a - b|, cap)"""
    rows, columns = np.indices(shape, sparse=True)
    return np.minimum(np.abs(rows - columns), float(cap))


def truncated_distances(factors: Factors) -> tuple[Floats, Floats]:
    """Each shared table's slope and cap, where it is a constant less slope * `distances`.

    Any other has the cap 0.
    """
    if not factors.is_shared:
        return np.zeros(0), np.zeros(0)
    tables = factors.one_per_table()[0]
    slopes, caps = np.zeros((2, tables.num_factors))
    is_candidate = (tables.arities == 2) & ~tables.has_zero()
    for index in np.flatnonzero(
        is_candidate & (np.bincount(factors.table_of) >= _FEW_FACTORS)
    ).tolist():
        table = tables.table(index)
        costs = table[0, 0] - table
        if len(table) == len(table.T) and (slope := costs[0, 1]):
            cap = max(costs[0, -1] / slope, 1.0)
            if np.allclose(costs, slope * distances(table.shape, cap), _ROUNDING, 0):
                slopes[index] = slope
                caps[index] = cap
    return slopes, caps


def favours_agreement(factors: Factors) -> bool:
    """Whether the model is pairwise and positive, and no table prefers a != b to a = b.

    Every metric does so.
    """
    if not factors.num_factors or (factors.arities != 2).any() or factors.has_zero().any():
        return False
    tables = factors.one_per_table()[0]
    rows, columns = tables.cardinalities[tables.edge_variable].reshape(-1, 2).T
    for shape in set(zip(rows.tolist(), columns.tolist(), strict=True)):
        first = tables.entry_start[:-1][(rows == shape[0]) & (columns == shape[1])]
        size = min(shape)
        diagonal = tables.log_table[first[:, None] + (shape[1] + 1) * np.arange(size)]
        for label in range(size):
            row = tables.log_table[first[:, None] + shape[1] * label + np.arange(size)]
            if (row > np.minimum(diagonal, diagonal[:, [label]])).any():
                return False
    return bool((factors.scale >= 0).all())
