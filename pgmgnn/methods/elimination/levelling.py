"""Keeping the digits of a model in which every state meets a huge log value.

In float64, -1e20 + 1 is -1e20. That is harmless while some state avoids such a mask. Otherwise one
pass of max-product elimination, in whole numbers of any length, rewrites the model as tables that
each peak at 0 and that its best state meets at their peaks.
"""

import numpy as np

from pgmgnn.costs import COSTS
from pgmgnn.errors import TooLargeError
from pgmgnn.methods.elimination.eliminate import eliminate
from pgmgnn.methods.elimination.planning import plan
from pgmgnn.model.arrays import Floats, Ints, owners, starts
from pgmgnn.model.factors import Factors
from pgmgnn.model.simplify.pruning import prune

_UNIT = 2**50  # whole numbers in a nat
_ZERO = -(10**200) * _UNIT  # No sum of finite log values comes near this one.

Table = tuple[list[int], np.ndarray]  # a scope in rising order, and whole numbers


def levelled(factors: Factors) -> Factors:
    """The same distribution and Z, in a form that float64 can sum, if that is needed and cheap.

    The model's own factors come first, with tables of zeros, so their marginals can still be read.
    """
    own = factors.unshared()
    is_free = np.add.reduceat(np.isfinite(own.unary), own.state_start[:-1]) > 1
    blank = own._replace(
        unary=np.where(np.isfinite(own.unary), 0.0, -np.inf), log_table=np.zeros(own.num_entries)
    )
    try:
        order = plan(prune(blank).factors, np.inf, COSTS.whole_number_work).variable
    except TooLargeError:
        return factors
    if not _loses_digits(own):
        return factors
    cliques, constant = _cliques(own, is_free, np.flatnonzero(is_free)[order[order >= 0]])
    return Factors(
        own.state_start,
        blank.unary,
        starts([*own.arities, *(len(scope) for scope, _ in cliques)]),
        np.concatenate([own.edge_variable, *(scope for scope, _ in cliques)], dtype=np.int64),
        starts([*own.table_sizes, *(table.size for _, table in cliques)]),
        np.concatenate([blank.log_table, *(_as_floats(table).ravel() for _, table in cliques)]),
        own.constant + float(_as_floats(constant)),
    )


def _loses_digits(factors: Factors) -> bool:
    """Whether a likely state may meet a huge value. One above 0 can cancel one below."""
    if max(factors.log_table.max(initial=0.0), factors.unary.max()) > COSTS.steep_log_value:
        return True
    pruning = prune(factors)
    pruned = pruning.factors
    elimination = eliminate(pruned, plan(pruned, np.inf), maximise=True)
    best = pruning.expand_values(elimination.expand_values(np.zeros(0, np.int64)))
    terms = factors.log_table[factors.selected_entries(best)]
    unaries = factors.unary[factors.state_start[:-1] + best]
    return bool(np.abs(np.concatenate([terms, unaries])).max() > COSTS.steep_log_value)


def _cliques(factors: Factors, is_free: np.ndarray, order: Ints) -> tuple[list[Table], np.ndarray]:
    """Each bucket's table less its maximum over the bucket's variable, and the best score."""
    settled = np.zeros(factors.num_variables, np.int64)
    possible = np.flatnonzero(np.isfinite(factors.unary))
    settled[owners(factors.state_start)[possible]] = possible
    settled -= factors.state_start[:-1]
    position = dict(zip(order.tolist(), range(len(order)), strict=True))
    buckets: list[list[Table]] = [[] for _ in range(len(order) + 1)]

    def put(scope: list[int], table: np.ndarray) -> None:
        buckets[min((position[member] for member in scope), default=-1)].append((scope, table))

    unaries = np.split(factors.unary, factors.state_start[1:-1])
    for members, table in [*factors.tables(), *((np.array([v]), u) for v, u in enumerate(unaries))]:
        table = table[tuple(slice(None) if is_free[v] else settled[v] for v in members)]
        free = members[is_free[members]]
        put(sorted(free.tolist()), _as_whole(np.transpose(table, np.argsort(free))))

    cliques = []
    for variable, inputs in zip(order.tolist(), buckets, strict=False):
        clique = sorted({member for scope, _ in inputs for member in scope})
        total = np.zeros([1] * len(clique), object)
        for scope, table in inputs:
            total = total + table.reshape(
                [factors.cardinalities[v] if v in scope else 1 for v in clique]
            )
        peaks = total.max(axis=clique.index(variable), keepdims=True)
        cliques.append((clique, total - peaks))
        put(
            [member for member in clique if member != variable],
            peaks.squeeze(clique.index(variable)),
        )
    return cliques, np.array(sum(table.item() for _, table in buckets[-1]), object)


def _as_whole(log_values: Floats) -> np.ndarray:
    def whole(value: float) -> int:
        if value == -np.inf:
            return _ZERO
        numerator, denominator = value.as_integer_ratio()
        return numerator * _UNIT // denominator

    return np.vectorize(whole, [object])(log_values)


def _as_floats(whole: np.ndarray) -> Floats:
    def real(value: int) -> float:
        return -np.inf if value < _ZERO // 2 else value / _UNIT

    return np.vectorize(real, [float])(whole)
