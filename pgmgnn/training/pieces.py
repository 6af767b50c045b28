"""Small models cut from a user's own, so that there is something to solve exactly and train on."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from pgmgnn.elimination.planning import plan
from pgmgnn.elimination.reduction import reduce
from pgmgnn.errors import ImpossibleEvidenceError, TooLargeError
from pgmgnn.model.arrays import Floats, Ints, owners
from pgmgnn.model.factors import Factors
from pgmgnn.propagation.iteration import iterate
from pgmgnn.propagation.schedule import Schedule
from pgmgnn.propagation.wiring import softmax, total_messages, wire
from pgmgnn.simplify.pruning import prune
from pgmgnn.training.examples import LABEL_MEMORY

# Larger examples would slow each training step for little gain.
_MAX_VARIABLES, _MAX_ENTRIES = 300, 20_000
_BOUNDARY_BP = Schedule(max_sweeps=200, tolerance=1e-4, in_turn=True)
_MAX_FAILURES = 20
_HELD_BACK = 6  # one in this many


class Piece(NamedTuple):
    factors: Factors
    held_back: bool
    seed: int


def pieces_in_turn(
    cores: list[Factors], maximise: bool, random: np.random.Generator
) -> Iterator[Piece]:
    """One piece from each model after another. Whole models are held back if there are enough."""

    def pieces(core: Factors) -> Iterator[Factors]:
        yield from Cutter(core, maximise).pieces(random)

    sources = {int(index): pieces(cores[index]) for index in random.permutation(len(cores))}
    held_models, made = set(list(sources)[_HELD_BACK - 1 :: _HELD_BACK]), 0
    while sources:
        for index, source in list(sources.items()):
            if (piece := next(source, None)) is None:
                del sources[index]
                continue
            made += 1
            held_back = index in held_models if held_models else made % _HELD_BACK == 0
            yield Piece(piece, held_back, made)


class Cutter:
    """Cuts connected pieces from one loopy core, and closes their boundary with BP's messages."""

    def __init__(self, core: Factors, maximise: bool) -> None:
        self.core, self.maximise = core, maximise
        wiring = wire(core, maximise)
        self.messages = np.zeros(wiring.slot_start[-1])
        iterate(wiring, self.messages, _BOUNDARY_BP)
        self.beliefs = softmax(core.state_start, total_messages(wiring, self.messages))
        self._neighbours = core.neighbours()
        self._slot_factor = owners(core.edge_start)[owners(wiring.slot_start)]
        self._size = min(core.num_variables, _MAX_VARIABLES)

    def pieces(self, random: np.random.Generator) -> Iterator[Factors]:
        """Loopy cores that are cheap to solve. The first is the whole core, if that is.

        A small model would give the same piece each time, so later ones observe a few variables.
        """
        failures = 0
        for count in itertools.count():
            if failures == _MAX_FAILURES:
                return
            try:
                piece = self._piece(random, vary=count > 0)
            except ImpossibleEvidenceError:
                piece = None
            failures = 0 if piece is not None else failures + 1
            if piece is not None:
                yield piece

    def _piece(self, random: np.random.Generator, vary: bool) -> Factors | None:
        is_whole = self._size == self.core.num_variables
        variables = np.arange(self._size)
        if not is_whole:
            centre = random.integers(self.core.num_variables)
            nearest_first = breadth_first_order(self._neighbours, centre, return_predecessors=False)
            variables = np.sort(nearest_first[: self._size]).astype(np.int64)
        piece = self.cut(variables)
        if vary:
            count = random.integers(int(is_whole), 2 + len(variables) // 10)
            observed = random.choice(len(variables), count, replace=False)
            values = [self._sample(variable, random) for variable in variables[observed]]
            piece = piece.observing(observed, values)
        piece = reduce(prune(piece).factors, self.maximise).core
        if not self._is_cheap(piece):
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

    def _is_cheap(self, piece: Factors) -> bool:
        if piece.num_entries > _MAX_ENTRIES:
            return False
        if self.maximise or not piece.num_variables:
            return True  # the free energy needs no exact answer
        try:
            plan(piece, LABEL_MEMORY)
        except TooLargeError:
            return False
        return True
