import itertools

import numpy as np

from pgmgnn.methods.elimination.method import ExactSolver
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.runtime.budget import FIXED_WORK
from pgmgnn.training.pieces import Cutter
from tests.builders import grid


def test_a_piece_with_no_loop_has_the_best_state_that_max_product_gave_the_whole():
    core = prune(grid(6, 0.2).factors).factors
    cutter, row = Cutter(core), np.arange(6, 12)
    best = ExactSolver().mode(cutter.cut(row), FIXED_WORK).values
    assert best.tolist() == cutter.beliefs[core.states_of(row)].reshape(-1, 2).argmax(1).tolist()


def test_pieces_of_a_large_model_are_small_and_loopy():
    cutter = Cutter(prune(grid(30, states=3).factors).factors)
    for piece in itertools.islice(cutter.pieces(np.random.default_rng(0)), 3):
        assert piece.num_factors > piece.num_variables > 10
        assert piece.num_variables <= 300
