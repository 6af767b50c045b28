import itertools

import numpy as np
import pytest

from pgmgnn.methods.exact import ExactSolver
from pgmgnn.simplify.pruning import prune
from pgmgnn.training.examples import LABEL_MEMORY
from pgmgnn.training.pieces import Cutter
from tests.builders import grid


def test_a_piece_with_no_loop_has_the_marginals_that_bp_gave_the_whole():
    core = prune(grid(6, 0.4).factors).factors
    cutter, row = Cutter(core, maximise=False), np.arange(6, 12)
    beliefs, _ = ExactSolver().beliefs(cutter.cut(row))
    assert beliefs.states == pytest.approx(cutter.beliefs[core.states_of(row)], abs=1e-3)


def test_pieces_of_a_large_model_are_loopy_and_solvable():
    cutter = Cutter(prune(grid(30, states=3).factors).factors, maximise=False)
    for piece in itertools.islice(cutter.pieces(np.random.default_rng(0)), 3):
        assert piece.num_factors > piece.num_variables > 10
        assert np.isfinite(ExactSolver(LABEL_MEMORY).beliefs(piece)[1])
