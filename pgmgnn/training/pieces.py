"""Small models cut from a user's own, so that a search for the best state can learn from them."""

import itertools
from collections import deque
from collections.abc import Iterator
from typing import TypeVar

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.methods.elimination.reduction import reduce
from pgmgnn.methods.propagation.iteration import iterate
from pgmgnn.methods.propagation.wiring import Schedule, softmax, total_messages, wire
from pgmgnn.model.arrays import Floats, Ints, owners
from pgmgnn.model.factors import Factors
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.training.job import Job

Item = TypeVar("Item")

# Larger examples would slow each training step for little gain.
_MAX_VARIABLES, _MAX_ENTRIES = 300, 20_000
_BOUNDARY_BP = Schedule(max_sweeps=200, tolerance=1e-4, in_turn=True)
_MAX_FAILURES = 20
_HELD_BACK = 6  # one in this many
_MOST_HELD_BACK = 48
_FEWEST_EXAMPLES, _MOST_EXAMPLES = 24, 1000
_SHARE_OF_TIME = 0.05


def small_examples(
    job: Job, models: list[Factors], wanted: int = 0
) -> tuple[list[Factors], list[Factors]]:
    """Examples to train on, and those held back: each small model, and pieces to make up `wanted`.

    Whole models are held back, with all their pieces, if there are enough of them.

    Raises:
        ValueError: If the pruned models leave nothing to learn.
    """
    random = np.random.default_rng(job.budget.seed)

    def examples_of(index: int) -> Iterator[tuple[int, Factors]]:
        if models[index].num_entries <= _MAX_ENTRIES:
            yield index, models[index].unshared()
        for piece in Cutter(models[index].unshared()).pieces(random):
            yield index, piece

    order = [index for index in random.permutation(len(models)) if models[index].num_factors]
    held_models = set(order[_HELD_BACK - 1 :: _HELD_BACK][:_MOST_HELD_BACK])
    turns = _in_turn(list(map(examples_of, order)))
    count = max(min(_FEWEST_EXAMPLES + wanted, _MOST_EXAMPLES), len(order))
    budget = job.budget.share(_SHARE_OF_TIME)
    training: list[Factors] = []
    held_back: list[Factors] = []
    for made, (index, example) in enumerate(itertools.islice(turns, count), 1):
        is_held_back = index in held_models if held_models else made % _HELD_BACK == 0
        (held_back if is_held_back else training).append(example)
        if made >= _FEWEST_EXAMPLES and not budget.has_time():
            break
    if not training or not held_back:
        raise ValueError("the models are too few or too simple for the network to learn from")
    return training, held_back[:_MOST_HELD_BACK]


def _in_turn(sources: list[Iterator[Item]]) -> Iterator[Item]:
    waiting = deque(sources)
    while waiting:
        source = waiting.popleft()
        for item in itertools.islice(source, 1):
            waiting.append(source)
            yield item


class Cutter:
    """Cuts connected pieces from one loopy core, and closes their boundary with BP's messages."""

    def __init__(self, core: Factors) -> None:
        self.core = core
        wiring = wire(core, maximise=True)
        self.messages = np.zeros(wiring.slot_start[-1])
        iterate(wiring, self.messages, _BOUNDARY_BP)
        self.beliefs = softmax(core.state_start, total_messages(wiring, self.messages))
        self._neighbours = core.neighbours()
        self._slot_factor = owners(core.edge_start)[owners(wiring.slot_start)]
        self._size = min(core.num_variables, _MAX_VARIABLES)

    def pieces(self, random: np.random.Generator) -> Iterator[Factors]:
        """Small loopy cores. Each observes a few variables, so that they differ."""
        failures = 0
        while failures < _MAX_FAILURES:
            try:
                piece = self._piece(random)
            except ImpossibleEvidenceError:
                piece = None
            failures = 0 if piece is not None else failures + 1
            if piece is not None:
                yield piece

    def _piece(self, random: np.random.Generator) -> Factors | None:
        is_whole = self._size == self.core.num_variables
        variables = np.arange(self._size)
        if not is_whole:
            centre = random.integers(self.core.num_variables)
            nearest_first = breadth_first_order(self._neighbours, centre, return_predecessors=False)
            variables = np.sort(nearest_first[: self._size]).astype(np.int64)
        piece = self.cut(variables)
        count = random.integers(int(is_whole), 2 + len(variables) // 10)
        observed = random.choice(len(variables), count, replace=False)
        values = [self._sample(variable, random) for variable in variables[observed]]
        piece = piece.observing(observed, values)
        piece = reduce(prune(piece).factors, maximise=True).core
        if piece.num_entries > _MAX_ENTRIES:
            self._size = max(3, int(0.75 * len(variables)))
            return None
        return piece if piece.num_variables else None

    def cut(self, variables: Ints) -> Factors:
        """These variables, in rising order, with the factors that lie wholly among them."""
        core = self.core
        inside = np.isin(core.edge_variable, variables)
        whole = np.logical_and.reduceat(inside, core.edge_start[:-1])
        from_outside = np.where(whole[self._slot_factor], 0, self.messages)
        unary: Floats = core.unary + np.bincount(core.slot_states(), from_outside, len(core.unary))
        return core._replace(unary=unary).subset(variables, np.flatnonzero(whole))[0]

    def _sample(self, variable: int, random: np.random.Generator) -> int:
        belief = self.beliefs[self.core.state_start[variable] : self.core.state_start[variable + 1]]
        return int(random.choice(len(belief), p=belief))
