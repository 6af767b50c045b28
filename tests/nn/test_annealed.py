import numpy as np
import pytest
from hypothesis import assume, given

from pgmgnn import FactorModel, LoopyBPInference, VMPNNInference
from pgmgnn.methods.learned.annealed import AnnealedSolver
from pgmgnn.methods.propagation.iteration import iterate
from pgmgnn.methods.propagation.wiring import Schedule, wire
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.nn.annealed import AnnealedMaxProduct, Runs, annealing_input, typical_scale
from pgmgnn.runtime.budget import FIXED_WORK
from pgmgnn.training.generators.directed import diagnosis
from pgmgnn.training.loop import seeded
from tests.builders import grid
from tests.strategies import cores

pytestmark = pytest.mark.filterwarnings("ignore::pgmgnn.ConvergenceWarning")


def started(case):
    factors = prune(case.conditioned()).factors
    assume(factors.num_factors)
    runs = Runs(annealing_input(factors), np.random.default_rng(0))
    return factors.scaled(typical_scale(factors)), runs


@given(cores(zeros=False))
def test_an_unsteered_sweep_is_max_product(case):
    factors, runs = started(case)
    expected = runs.messages[:, 5].astype(float)
    iterate(wire(factors, maximise=True), expected, Schedule(max_sweeps=1))
    runs.max_product(1)
    differences = np.split(runs.messages[:, 5] - expected, runs.slot_start[1:-1])
    assert max(map(np.ptp, differences)) < 1e-4  # a message's level means nothing


@given(cores(zeros=False))
def test_the_energy_of_a_certain_belief_is_minus_its_score_plus_a_constant(case):
    factors, runs = started(case)
    states = np.random.default_rng(0).integers(
        factors.cardinalities, size=(16, factors.num_variables)
    )
    for run, values in enumerate(states):
        runs.beliefs[factors.state_start[:-1] + values, run] = 1
    assert np.ptp(runs.energies().sum(axis=0) + list(map(factors.log_score, states))) < 1e-3


@given(cores())
def test_unpolished_it_is_never_worse_than_max_product(case):
    engines = VMPNNInference(case.model()), LoopyBPInference(case.model(), max_iterations=200)
    own, plain = (engine.mpe(polish=False).log_score for engine in engines)
    assert own >= plain - 1e-9


def test_steep_tables_stay_finite():
    model = grid(6, states=3)
    table = model.factors.log_table.copy()
    table[-1::-17] = -1e200
    steep = FactorModel(model.domain, model.factors._replace(log_table=table))
    assert VMPNNInference(steep).mpe(polish=False).log_score > -1e100


def test_each_run_beats_those_of_untrained_weights_on_frustrated_grids():
    def mean_score(solver):
        models = [prune(grid(12, 2.0, seed=seed).factors).factors for seed in range(6)]
        random = np.random.default_rng(0)
        runs = [(one, solver.propose(one, random, FIXED_WORK)) for one in models]
        return np.mean([one.log_score(values) for one, states in runs for values in states])

    with seeded(0):
        untrained = AnnealedSolver(AnnealedMaxProduct())
    shipped = VMPNNInference(grid(2))._strategy.methods[0]
    assert mean_score(shipped) > mean_score(untrained) + 3


@pytest.mark.parametrize("seed", [69, 124, 137])
def test_unpolished_it_is_not_behind_max_product_on_diagnosis_networks(seed):
    """On these the network falls short, and max-product needs over 200 sweeps for its state."""
    model = diagnosis(np.random.default_rng(seed))
    own = VMPNNInference(model).mpe(polish=False).log_score
    assert own >= LoopyBPInference(model).mpe(polish=False).log_score - 1e-9
