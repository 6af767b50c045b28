"""The k best states, from one pass of maximisation (Lawler's partition, as in Nilsson 1998).

Each state found leaves, for each bucket that it was free to choose in, the states that agree with
it up to there and differ there. The buckets' tables give the best of each such set at once.
"""

import heapq

import numpy as np

from pgmgnn.elimination.drawing import backtrack
from pgmgnn.elimination.eliminate import Elimination
from pgmgnn.model.arrays import Floats, Ints, owners


def best_states(elimination: Elimination, count: int) -> list[Ints]:
    """Up to `count` possible states, best first. Every variable must have been maximised out."""
    factors = elimination.original
    buckets = elimination.buckets
    variable_of = owners(factors.state_start)
    bucket_of = np.argsort(buckets.variable[: factors.num_variables])
    found: list[Ints] = []
    departures: list[tuple[Ints, Floats]] = []  # from each state found: to where, and at what loss
    waiting: list[tuple[float, int, int]] = []

    def complete(values: Ints, last: int, loss: float) -> None:
        losses = np.full(len(factors.unary), np.inf)
        backtrack(factors, buckets, elimination.values, values, last, losses)
        found.append(values)
        states = np.flatnonzero(losses < np.inf)
        states = states[np.argsort(losses[states], kind="stable")[: count - len(found)]]
        departures.append((states, loss + losses[states]))
        offer(len(found) - 1, 0)

    def offer(origin: int, rank: int) -> None:
        losses = departures[origin][1]
        if rank < len(losses):
            heapq.heappush(waiting, (losses[rank], origin, rank))

    complete(np.zeros(factors.num_variables, np.int64), len(buckets.variable), 0.0)
    while waiting and len(found) < count:
        loss, origin, rank = heapq.heappop(waiting)
        offer(origin, rank + 1)
        state = departures[origin][0][rank]
        variable = variable_of[state]
        values = found[origin].copy()
        values[variable] = state - factors.state_start[variable]
        complete(values, bucket_of[variable], loss)
    return found
