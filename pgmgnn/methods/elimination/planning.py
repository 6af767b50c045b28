"""Finding a cheap elimination order, and what it costs, before any table is allocated."""

import itertools
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from pgmgnn.costs import COSTS
from pgmgnn.errors import TooLargeError
from pgmgnn.methods.elimination.buckets import NO_VARIABLE, Buckets, bucket_work, plan_buckets
from pgmgnn.methods.elimination.ordering import Cost, Preference, greedy_order, has_dense_minor
from pgmgnn.model.arrays import Flags, Ints, lengths, owners
from pgmgnn.model.factors import Factors
from pgmgnn.model.simplify.submodel import Submodel
from pgmgnn.model.structure import per_structure
from pgmgnn.runtime.budget import FIXED_WORK, Budget
from pgmgnn.runtime.memory import format_bytes, require_memory

BYTES_PER_ENTRY = 8
# One more try at an order takes about as long as this many clique entries for each edge.
_WORK_PER_TRIED_EDGE = 2_000
_FIRST_TRIES = 4
_MAX_TRIES = 64
_MAX_TRIED_EDGES = 300_000
# Further tries can rescue an order that is this many times too costly, and no more.
_REACH = 4096
_NOISE_GAIN = 1000
_HOPELESS = 2.0**50
# With fewer edges a try takes milliseconds, so a refusal may as well give the true cost.
_FEW_EDGES = 3_000
# A model is no easier than a piece of it, so a large one has a piece of this size planned first.
_PIECE = 3_000
_WIDEST_MINOR = 64
_LISTEN_SECONDS = 0.1
_LONG_ROW = 16  # states

Result = TypeVar("Result")


def plan(
    factors: Factors,
    memory_limit: float,
    work_limit: float = math.inf,
    kept: Flags | None = None,
    budget: Budget = FIXED_WORK,
) -> Buckets:
    """The cheapest plan found for all but the `kept` variables, by the budget's deadline.

    Raises `TooLargeError` if it needs over `memory_limit` bytes or `work_limit` clique entries.
    """
    kept = np.zeros(factors.num_variables, bool) if kept is None else kept
    buckets, needed = _remembered_plan(factors, memory_limit, work_limit, kept, budget)
    require_memory(needed, "exact inference")
    return buckets


def plan_order(factors: Factors, work_limit: float, kept: Flags) -> Ints:
    """Only the order, for a caller that will not hold the plan's tables in full."""
    variables = _remembered_plan(factors, math.inf, work_limit, kept, FIXED_WORK)[0].variable
    return variables[variables != NO_VARIABLE]


def _remembered_plan(
    factors: Factors, memory_limit: float, work_limit: float, kept: Flags, budget: Budget
) -> tuple[Buckets, int]:
    limit = _times(Cost(max(float(work_limit), 1.0), float(memory_limit) / BYTES_PER_ENTRY), 1)
    saved = factors.num_entries - len(factors.log_table)
    planned = _plan_or_refusal(factors, kept.tobytes(), limit, saved, replace(budget, seed=0))
    if isinstance(planned, str):
        raise TooLargeError(planned)
    return planned


@per_structure
def _plan_or_refusal(factors: Factors, *arguments: Any) -> tuple[Buckets, int] | str:
    try:
        return _plan(factors, *arguments)
    except TooLargeError as error:
        return str(error)


def _plan(
    factors: Factors, kept_bytes: bytes, limit: Cost, saved: int, budget: Budget
) -> tuple[Buckets, int]:
    """`saved` counts the entries that sharing spares."""
    kept = np.frombuffer(kept_bytes, bool).copy()
    has_loops = len(factors.edge_variable) >= factors.num_variables + factors.num_factors
    if factors.num_variables > 2 * _PIECE and has_loops:
        _refuse_if_a_piece_is_hopeless(factors, kept, limit, budget)
        _refuse_if_a_minor_is_dense(factors, kept, limit, budget)
    buckets = plan_buckets(factors, _cheapest_order(factors, kept, limit, budget))
    needed = memory_needed(buckets) - BYTES_PER_ENTRY * saved
    cost = Cost(bucket_work(factors, buckets).sum(), needed / BYTES_PER_ENTRY)
    if cost.cliques > limit.cliques or cost.stored > limit.stored:
        raise _refusal(cost, limit)
    return buckets, needed


def memory_needed(buckets: Buckets) -> int:
    """Bytes for every table, and for a second copy of one bucket's inputs on the way down."""
    sizes = lengths(buckets.entry_start)[buckets.inputs]
    largest_bucket = np.bincount(owners(buckets.input_start), sizes).max(initial=0)
    return BYTES_PER_ENTRY * int(buckets.entry_start[-1] + largest_bucket)


def _refuse_if_a_piece_is_hopeless(
    factors: Factors, kept: Flags, limit: Cost, budget: Budget
) -> None:
    """This finds out large grids, in which a small neighbourhood is already wide."""
    from scipy.sparse.csgraph import breadth_first_order

    nearest = breadth_first_order(
        factors.neighbours(), factors.num_variables // 2, return_predecessors=False
    )
    inside = np.zeros(factors.num_variables, bool)
    inside[nearest[:_PIECE]] = True
    piece = Submodel.of(factors).subset(inside).factors
    kept = kept[inside]
    most = _times(limit, _REACH)
    costs = []
    for preference in itertools.islice(_preferences(piece), _FIRST_TRIES):
        order, cost = _stoppably(greedy_order, budget, piece, kept, preference, most)
        if len(order) + kept.sum() == len(kept):
            return
        costs.append(cost)
    raise _refusal(min(costs), limit, "more than ")


def _refuse_if_a_minor_is_dense(factors: Factors, kept: Flags, limit: Cost, budget: Budget) -> None:
    """This finds out large random graphs, which look like trees from close by."""
    width = 1 + int(math.log2(max(min(limit), 1)))
    if width + kept.sum() < _WIDEST_MINOR and _stoppably(
        has_dense_minor, budget, factors, width + int(kept.sum())
    ):
        raise _refusal(Cost(2.0**width, 2.0**width), limit, "more than ")


def _cheapest_order(factors: Factors, kept: Flags, limit: Cost, budget: Budget) -> Ints:
    """Try one preference after another, for as long as that can pay."""
    num_edges = max(1, len(factors.edge_variable))
    try_work = _WORK_PER_TRIED_EDGE * num_edges
    most = _times(limit, _REACH if limit.cliques > 2 * try_work else 1)
    if num_edges < _FEW_EDGES and limit.cliques == _HOPELESS:
        most = Cost(_HOPELESS, _HOPELESS)
    tries = _FIRST_TRIES + min(_MAX_TRIES, _MAX_TRIED_EDGES // num_edges)
    if num_edges == factors.num_variables + factors.num_factors - 1 and not kept.any():
        tries = tries if factors.parts().any() else 1  # on a tree, min-fill is the best
    best = None
    best_cost = Cost(math.inf, math.inf)
    for tried, preference in enumerate(itertools.islice(_preferences(factors), tries), 1):
        order, cost = _stoppably(greedy_order, budget, factors, kept, preference, most)
        if len(order) + kept.sum() == len(kept):
            best = order
            best_cost = cost
            most = most._replace(cliques=cost.cliques)
        elif best is None:
            best_cost = min(best_cost, cost)
        excess = max(best_cost.cliques / limit.cliques, best_cost.stored / limit.stored)
        is_cheap = best is not None and excess <= 1 and best_cost.cliques < tried * try_work
        is_futile = best is None or excess > _REACH / tried**1.5 or tried * try_work > limit.cliques
        if tried == 1:
            of_min_fill = cost.cliques
        # The later tries are all like the first, and cannot make up a wide gap.
        is_futile |= of_min_fill > _NOISE_GAIN * best_cost.cliques
        if is_cheap or (tried >= _FIRST_TRIES and is_futile) or not budget.has_time():
            break
    if best is None or excess > 1:
        raise _refusal(best_cost, limit, "more than " if best is None else "")
    return best


def _preferences(factors: Factors) -> Iterator[Preference]:
    """Min-fill, a narrow band, the order of the factors, the sweeps, and then noisy min-fill.

    The factors' order suits unrolled networks and the chains of wide factors. A band or a sweep is
    far better than min-fill on a lattice.
    """
    size = factors.num_variables
    random = np.random.default_rng(0)
    yield Preference(random.random(size) + _lag(factors), np.ones(size))
    from scipy.sparse.csgraph import reverse_cuthill_mckee  # an easy model needs no scipy

    band = reverse_cuthill_mckee(factors.neighbours(), symmetric_mode=True)
    yield Preference(np.argsort(band).astype(float), np.zeros(size))
    last_use = np.zeros(size)
    last_use[factors.edge_variable] = np.arange(len(factors.edge_variable))
    yield Preference(last_use, np.zeros(size))
    from pgmgnn.methods.elimination.sweep import sweeps

    for sweep in sweeps(factors):
        yield Preference(np.argsort(sweep.order).astype(float), np.zeros(size))
    while True:
        yield Preference(random.random(size), 1 + random.random() * random.random(size))


def _lag(factors: Factors) -> Flags:
    """The variables of a forest that should go late, since they are the first axis of no table.

    Every order of leaves has the same work. But a bucket whose variable is a table's first axis
    reads that table in order, which is several times as fast where its rows are long.
    """
    is_late = np.zeros(factors.num_variables, bool)
    has_few_edges = len(factors.edge_variable) < factors.num_variables + factors.num_factors
    if has_few_edges and len(factors.unary) >= _LONG_ROW * factors.num_variables:
        is_late[:] = True
        is_late[factors.edge_variable[factors.edge_start[:-1]]] = False
    return is_late


def _stoppably(
    search: Callable[..., Result], budget: Budget, factors: Factors, *arguments: object
) -> Result:
    """A long search runs in a thread, while this one listens for the deadline and for Ctrl-C."""
    stop = np.zeros(1, bool)
    if len(factors.edge_variable) < _FEW_EDGES:
        return search(factors, *arguments, stop)
    stop[0] = not budget.has_time()
    with ThreadPoolExecutor(1) as pool:
        try:
            running = pool.submit(search, factors, *arguments, stop)
            while not running.done() and budget.has_time():
                wait([running], min(budget.remaining(), _LISTEN_SECONDS))
        finally:
            stop[0] = True
    return running.result()


def _times(cost: Cost, factor: float) -> Cost:
    return Cost(min(factor * cost.cliques, _HOPELESS), min(factor * cost.stored, _HOPELESS))


def _refusal(cost: Cost, limit: Cost, how: str = "") -> TooLargeError:
    if limit.stored < min(cost.stored, _HOPELESS):
        needed, allowed = (
            format_bytes(BYTES_PER_ENTRY * min(one.stored, _HOPELESS)) for one in (cost, limit)
        )
        problem = f"needs {how}{needed} of memory, and the limit is {allowed}"
    elif limit.cliques < min(cost.cliques, _HOPELESS):
        seconds = min(cost.cliques, _HOPELESS) / COSTS.work_per_second
        problem = f"needs {how or 'about '}{seconds:.3g} s, which is past the time limit"
    elif max(cost) > _HOPELESS:
        return TooLargeError(
            f"exact inference needs more than {_HOPELESS:.0e} steps, which would take months "
            "with any amount of memory; use AutoInference"
        )
    else:
        problem = "found no plan within the time limit"
    return TooLargeError(f"exact inference {problem}; raise the limit or use AutoInference")
