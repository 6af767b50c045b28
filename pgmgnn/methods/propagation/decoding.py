"""From beliefs to one consistent state.

Taking each variable's best state apart fails on ties and can break a constraint. Here variables are
fixed one after another, each given those before it, so on a tree max-product's beliefs decode to an
optimum. Each choice is propagated through the zeros, and undone if that leaves a variable no state.
"""

import heapq
from typing import NamedTuple

import numpy as np

from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.model.arrays import Flags, Floats, Ints, grouped, owners
from pgmgnn.model.cells import advance, best_unaries, entries_of, scope_of
from pgmgnn.model.factors import Factors
from pgmgnn.model.simplify.consistency import (
    STRUCK,
    WORK,
    Domains,
    all_allowed,
    is_consistent,
    propagate,
    restore,
    start_domains,
    strike,
)
from pgmgnn.runtime.budget import FIXED_WORK, Budget
from pgmgnn.runtime.compiled import kernel
from pgmgnn.runtime.threads import SLICE_WORK

# Past this many dead ends, the search gives up on the zeros.
_MAX_DEAD_ENDS = 2000
_VISIT_WORK = 16  # what a look at a factor costs besides its entries
_SLICE_WORK = SLICE_WORK // 8  # An entry takes several times as long here as in a sweep.
_FOUND, _GAVE_UP, _NO_SOLUTION, _UNFINISHED = range(4)


class _Search(NamedTuple):
    factors: Factors
    state_logits: Floats
    entry_logits: Floats
    edge_factor: Ints
    incident_start: Ints  # (variables + 1,)
    incident: Ints  # edges
    marks: Ints  # (variables,) the trail's length before each choice
    progress: Ints  # the depth, and the number of dead ends


def decode(
    factors: Factors, state_logits: Floats, entry_logits: Floats, budget: Budget = FIXED_WORK
) -> Ints:
    """Return a state of a pruned, unshared model. It may meet a zero if the search gives up.

    Args:
        factors: The model.
        state_logits: Log beliefs up to a constant, laid out like `unary`.
        entry_logits: The same, laid out like `log_table`.
        budget: At its deadline, each variable that is left takes its own likeliest state.

    Raises:
        ImpossibleEvidenceError: The search shows that every state meets a zero.
    """
    likeliest = best_unaries(factors._replace(unary=state_logits))
    if not budget.has_time() and factors.footprint(2, _VISIT_WORK) > _SLICE_WORK:
        return likeliest
    values = likeliest.copy()
    search = _Search(
        factors,
        state_logits,
        entry_logits,
        owners(factors.edge_start),
        *grouped(factors.edge_variable, factors.num_variables),
        marks=np.zeros_like(values),
        progress=np.zeros(2, np.int64),
    )
    order = _order(search)

    def attempt(constraints: Flags) -> int:
        search.progress[:] = 0
        domains = start_domains(factors, constraints)
        while (outcome := _assign(search, domains, order, values)) == _UNFINISHED:
            if not budget.has_time():
                break
        return outcome

    has_zero = factors.has_zero()
    outcome = attempt(has_zero)
    if outcome == _GAVE_UP:
        outcome = attempt(np.zeros_like(has_zero))
    if outcome == _NO_SOLUTION:
        raise ImpossibleEvidenceError
    left = order[search.progress[0] :] if outcome == _UNFINISHED else order[:0]
    values[left] = likeliest[left]
    return values


@kernel
def _edges(search: _Search, variable: int) -> Ints:
    return search.incident[search.incident_start[variable] : search.incident_start[variable + 1]]


@kernel
def _order(search: _Search) -> Ints:
    """Grow outwards from the most certain variable, always to the most certain neighbour."""
    state_start = search.factors.state_start
    size = len(state_start) - 1
    uncertainty = np.empty(size)
    for variable in range(size):
        logits = search.state_logits[state_start[variable] : state_start[variable + 1]]
        uncertainty[variable] = np.exp(logits - logits.max()).sum()
    # Variables that touch the part grown so far (0) come before those that do not (1).
    heap = [(1, uncertainty[variable], variable) for variable in range(size)]
    heapq.heapify(heap)
    order = np.empty(size, np.int64)
    reached = np.zeros(size, np.bool_)
    done = np.zeros(size, np.bool_)
    count = 0
    while count < size:
        variable = heapq.heappop(heap)[2]
        if not done[variable]:
            done[variable] = True
            order[count] = variable
            count += 1
            for edge in _edges(search, variable):
                for other in scope_of(search.factors, search.edge_factor[edge]):
                    if not reached[other]:
                        reached[other] = True
                        heapq.heappush(heap, (0, uncertainty[other], other))
    return order


@kernel
def _best_value(search: _Search, domains: Domains, variable: int) -> int:
    """The allowed state of highest belief, less what the choices so far cost it in each factor."""
    factors = search.factors
    first = factors.state_start[variable]
    last = factors.state_start[variable + 1]
    scores = search.state_logits[first:last].copy()
    for edge in _edges(search, variable):
        factor = search.edge_factor[edge]
        scope = scope_of(factors, factor)
        axis = edge - factors.edge_start[factor]
        # The factor's best logit for each value: of all entries, and of those still allowed.
        free = np.full(last - first, -np.inf)
        given = np.full(last - first, -np.inf)
        states = factors.state_start[scope]
        for entry in entries_of(factors, factor):
            value = states[axis] - first
            logit = search.entry_logits[entry]
            free[value] = max(free[value], logit)
            if logit > given[value] and all_allowed(domains.allowed, states):
                given[value] = logit
            advance(states, scope, factors.state_start)
        scores += given - free
        domains.counts[WORK] += len(entries_of(factors, factor)) + _VISIT_WORK
    best = -1
    for value in range(last - first):
        if domains.allowed[first + value] and (best < 0 or scores[value] > scores[best]):
            best = value
    return best


@kernel
def _assign(search: _Search, domains: Domains, order: Ints, values: Ints) -> int:
    """Go on with a depth-first search, for one slice of work."""
    state_start = search.factors.state_start
    allowed = domains.allowed
    counts = domains.counts
    marks = search.marks
    depth, dead_ends = search.progress
    work_limit = counts[WORK] + _SLICE_WORK
    while counts[WORK] < work_limit:
        alive = propagate(domains, work_limit)
        while not alive:
            depth -= 1
            dead_ends += 1
            if depth < 0 or dead_ends > _MAX_DEAD_ENDS:
                return _NO_SOLUTION if depth < 0 else _GAVE_UP
            variable = order[depth]
            restore(domains, marks[depth])
            alive = allowed[state_start[variable] : state_start[variable + 1]].sum() > 1
            if alive:
                strike(domains, variable, state_start[variable] + values[variable])
        if is_consistent(domains):
            if depth == len(order):
                return _FOUND
            variable = order[depth]
            marks[depth] = counts[STRUCK]
            values[variable] = _best_value(search, domains, variable)
            for state in range(state_start[variable], state_start[variable + 1]):
                if allowed[state] and state != state_start[variable] + values[variable]:
                    strike(domains, variable, state)
            depth += 1
    search.progress[0] = depth
    search.progress[1] = dead_ends
    return _UNFINISHED
