"""Maximum flow by Boykov and Kolmogorov's two search trees.

scipy's `maximum_flow` takes only whole-number capacities, and rounding them would void a proof.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmgnn.model.arrays import Flags, Floats, Ints, starts
from pgmgnn.runtime.budget import Budget
from pgmgnn.runtime.compiled import kernel
from pgmgnn.runtime.threads import SLICE_WORK

_SOURCE, _SINK, _FREE = range(3)
# These stand in place of an arc to a parent.
_TERMINAL = -1
_ORPHAN = -2
# Places in `_Trees.counts`: the nodes taken from the queue and put on it, and the augmentations.
_TAKEN, _PUT, _AUGMENTATIONS = range(3)
# Nearly every path may pass through a node with more arcs than this. If each visit read all of its
# arcs the flow would take quadratic time, so a hub's searches go on from where they last stopped.
_HUB = 32

# These stay in cache, and spare numba its test for a negative index.
Places = NDArray[np.uint32]


class Arcs(NamedTuple):
    """Arc `a ^ 1` is arc `a` reversed, so that its tail is `a`'s head."""

    tail: Places
    start: Ints  # (nodes + 1,)
    leaving: Places  # each node's arcs


class _Trees(NamedTuple):
    side: NDArray[np.uint8]
    parent: Ints  # the arc that leads to it
    depth: Ints
    checked: Ints  # the last augmentation after which the node was seen to reach its terminal
    queue: Places  # a ring of the active nodes, whose length is a power of 2
    is_active: Flags
    counts: Ints
    grown_to: Ints  # for a hub, the place in `leaving` where it last met the other tree
    adopted_at: Ints  # and where it last found a parent


def arcs_between(size: int, pairs: Ints) -> Arcs:
    """Return the arcs both ways between the nodes `pairs[2 * i]` and `pairs[2 * i + 1]`."""
    start = starts(np.bincount(pairs, minlength=size))
    leaving = _sorted_by_tail(pairs, start.copy())
    return Arcs(pairs.astype(np.uint32), start, leaving.astype(np.uint32))


def sink_side(arcs: Arcs, capacities: Floats, supplies: Floats, budget: Budget) -> Flags | None:
    """Return the nodes on the sink's side of a minimum cut, or None at the deadline.

    A node's supply is its capacity from the source, less that to the sink. Supplies are finite, and
    capacities need not be. Both arrays are left with what the flow did not use.
    """
    size = len(supplies)
    trees = _Trees(
        side=np.uint8(_FREE) * (supplies == 0) + (supplies < 0),
        parent=np.full(size, _TERMINAL),
        depth=np.ones(size, np.int64),
        checked=np.zeros(size, np.int64),
        queue=np.arange(1 << size.bit_length(), dtype=np.uint32),
        is_active=np.ones(size, bool),
        counts=np.array([0, size, 0]),
        grown_to=arcs.start[:-1].copy(),
        adopted_at=arcs.start[:-1].copy(),
    )
    while not _push_flow(arcs, capacities, supplies, trees):
        if not budget.has_time():
            return None
    return trees.side == _SINK


@kernel
def _sorted_by_tail(tail: Ints, next_place: Ints) -> Ints:
    leaving = np.empty_like(tail)
    for arc, node in enumerate(tail):
        leaving[next_place[node]] = arc
        next_place[node] += 1
    return leaving


@kernel
def _push_flow(arcs: Arcs, room: Floats, supplies: Floats, trees: _Trees) -> bool:
    """Go on for one slice of work, and say whether the flow is complete.

    Flow runs down the source's tree and up the sink's, so it crosses an arc `a` that points away
    from a tree's root as `a ^ side`.
    """
    tail, start, leaving = arcs
    side, parent, depth, checked, queue, is_active, counts, grown_to, adopted_at = trees
    size = len(supplies)
    ring = len(queue) - 1
    orphans = np.empty(size, np.uint32)

    def activate(node: int) -> None:
        if not is_active[node]:
            is_active[node] = True
            queue[counts[_PUT] & ring] = node
            counts[_PUT] += 1

    def add_orphan(node: int, count: int) -> int:
        parent[node] = _ORPHAN
        orphans[count] = node
        return count + 1

    def grow(node: int) -> int:
        """Claim its free neighbours. Return an arc from the source's tree to the sink's, or -1."""
        own = np.int64(side[node])
        if own == _FREE:
            return -1
        end = start[node + 1]
        degree = end - start[node]
        first = grown_to[node] if degree > _HUB else start[node]
        for place in range(first, first + degree):
            index = place if place < end else place - degree
            arc = leaving[index]
            if room[arc ^ own] > 0:
                other = tail[arc ^ 1]
                if side[other] == _FREE:
                    side[other] = own
                    parent[other] = arc ^ 1
                    depth[other] = depth[node] + 1
                    checked[other] = checked[node]
                    activate(other)
                elif side[other] != own:
                    if degree > _HUB:
                        grown_to[node] = index
                    return arc ^ own
        return -1

    def augment(bridge: int) -> tuple[int, int]:
        """Fill the path through this arc. Return the numbers of orphans and of steps."""
        flow = room[bridge]
        for own in range(2):
            node = tail[bridge ^ own]
            while parent[node] != _TERMINAL:
                flow = min(flow, room[parent[node] ^ 1 ^ own])
                node = tail[parent[node] ^ 1]
            flow = min(flow, abs(supplies[node]))
        room[bridge] -= flow
        room[bridge ^ 1] += flow
        count = steps = 0
        for own in range(2):
            node = tail[bridge ^ own]
            while parent[node] != _TERMINAL:
                arc = parent[node]
                room[arc ^ 1 ^ own] -= flow
                room[arc ^ own] += flow
                if room[arc ^ 1 ^ own] == 0:
                    count = add_orphan(node, count)
                node = tail[arc ^ 1]
                steps += 1
            supplies[node] += flow if own == _SINK else -flow
            if supplies[node] == 0:
                count = add_orphan(node, count)
        return count, steps

    def depth_now(first: int) -> int:
        """Return how far the node lies from its terminal, or `size + 1` if it is cut off."""
        node = first
        steps = 0
        while checked[node] != counts[_AUGMENTATIONS] and parent[node] >= 0:
            node = tail[parent[node] ^ 1]
            steps += 1
        if parent[node] == _ORPHAN:
            return size + 1
        total = steps + (1 if parent[node] == _TERMINAL else depth[node])
        node = first
        for step in range(steps):
            checked[node] = counts[_AUGMENTATIONS]
            depth[node] = total - step
            node = tail[parent[node] ^ 1]
        return total

    def adopt(node: int) -> bool:
        """Give an orphan the parent nearest its terminal, or a hub the first that it finds."""
        own = np.int64(side[node])
        end = start[node + 1]
        degree = end - start[node]
        first = adopted_at[node] if degree > _HUB else start[node]
        nearest = size + 1
        chosen = _ORPHAN
        for place in range(first, first + degree):
            index = place if place < end else place - degree
            arc = leaving[index]
            if side[tail[arc ^ 1]] == own and room[arc ^ 1 ^ own] > 0:
                distance = depth_now(tail[arc ^ 1])
                if distance < nearest:
                    nearest = distance
                    chosen = arc
                    if degree > _HUB:
                        adopted_at[node] = index
                        break
        if chosen != _ORPHAN:
            parent[node] = chosen
            depth[node] = nearest + 1
            checked[node] = counts[_AUGMENTATIONS]
        return chosen != _ORPHAN

    def release(node: int, count: int) -> int:
        """Free an orphan, and orphan its children. Return the new number of orphans."""
        own = np.int64(side[node])
        side[node] = _FREE
        for index in range(start[node], start[node + 1]):
            arc = leaving[index]
            other = tail[arc ^ 1]
            if side[other] == own:
                if room[arc ^ 1 ^ own] > 0:
                    activate(other)
                if parent[other] == arc ^ 1:
                    count = add_orphan(other, count)
        return count

    work = 0
    while counts[_TAKEN] < counts[_PUT] and work < SLICE_WORK:
        front = queue[counts[_TAKEN] & ring]
        bridge = grow(front)
        if bridge < 0:
            is_active[front] = False
            counts[_TAKEN] += 1
            work += start[front + 1] - start[front]
            continue
        counts[_AUGMENTATIONS] += 1
        waiting, length = augment(bridge)
        work += length + 4
        while waiting:
            waiting -= 1
            orphan = orphans[waiting]
            work += 16
            if not adopt(orphan):
                waiting = release(orphan, waiting)
                work += start[orphan + 1] - start[orphan]
    return counts[_TAKEN] == counts[_PUT]
