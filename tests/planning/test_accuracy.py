"""`max_error` takes the cheapest way that meets it."""

from dataclasses import dataclass

import pytest

from pgmgnn import AccuracyWarning, AutoInference, ExactInference, GNNInference, LoopyBPInference
from pgmgnn.engines.adapter import Adapter
from pgmgnn.methods.elimination.method import ExactSolver
from pgmgnn.methods.method import Ability
from pgmgnn.planning.strategy import Strategy
from tests.builders import flat, grid, random_network, side_by_side
from tests.fakes import FakeSampler

pytestmark = pytest.mark.filterwarnings("error::pgmgnn.AccuracyWarning")


@dataclass(eq=False)
class AccurateSampler(FakeSampler):
    abilities = FakeSampler.abilities | Ability.ACCURACY

    def marginals_within(self, factors, wanted, max_error, budget):
        self.asked = wanted.nonzero()[0].tolist(), max_error
        return self.marginals([factors], budget)[0]


@pytest.mark.usefixtures("nothing_is_cheap")
class TestTheOrderOfMethods:
    def engine(self, model, rough=0.05, fine=0.01):
        self.rough, self.fine = FakeSampler(rough, name="rough"), AccurateSampler(fine, name="fine")
        return Adapter(model, Strategy("fake", (self.rough, self.fine)))

    def test_it_stops_at_the_first_that_is_good_enough(self):
        assert self.engine(grid(3)).marginals(max_error=0.05).method == "rough"
        assert not self.fine.calls
        assert self.engine(grid(3)).marginals(max_error=0.02).method == "fine"

    @pytest.mark.parametrize(("rough", "best"), [(0.05, "fine"), (0.005, "rough")])
    def test_it_keeps_the_best_and_warns_where_none_is(self, rough, best):
        with pytest.warns(AccuracyWarning, match="max_error=0.001 was not reached") as caught:
            assert self.engine(grid(3), rough).marginals(max_error=0.001).method == best
        assert caught[0].filename == __file__

    def test_only_the_variables_asked_for_count(self):
        inference = self.engine(side_by_side(grid(4), grid(4)))
        inference.query([18, 21], {16: 0}, joint=False, max_error=0.02)
        assert self.fine.asked == ([1, 4], 0.02)
        assert len(self.fine.calls) == 1

    def test_a_costly_elimination_comes_last(self, costs):
        costs(work_per_row=0)
        exact, sampler = ExactSolver(has_fallback=True), FakeSampler(0.02)
        inference = Adapter(grid(4), Strategy("auto", (exact, sampler), exact))
        assert inference.marginals(max_error=0.05).method == "fake"
        assert inference.marginals(max_error=0.01).method == "exact"


@pytest.mark.parametrize("engine", [AutoInference, GNNInference, ExactInference])
def test_a_cheap_model_is_eliminated(engine):
    assert engine(grid(13)).marginals(max_error=0.3).exact


def test_the_sampler_meets_it(nothing_is_cheap):
    model = grid(14, 0.7)
    result, truth = GNNInference(model).marginals(max_error=0.03), ExactInference(model).marginals()
    assert not result.exact
    assert max(result.error.values()) <= 0.03
    assert (abs(flat(result) - flat(truth)) <= 0.03).mean() > 0.95


def test_barren_variables_are_sampled_until_they_meet_it(nothing_is_cheap):
    inference = FakeSampler().engine(random_network(30))
    rough, fine = (inference.marginals(max_error=one).error.values() for one in (0.05, 0.004))
    assert max(fine) <= 0.004 < max(rough) <= 0.05


def test_the_bars_of_a_network_that_is_not_tuned_end_no_query(nothing_is_cheap):
    model = grid(6)
    assert max(GNNInference(model, replicas=0).marginals().error.values()) < 0.9
    assert "gated" not in GNNInference(model).marginals(max_error=0.9).method


def test_an_engine_with_no_errors_refuses():
    with pytest.raises(NotImplementedError, match="no estimate of its error"):
        LoopyBPInference(grid(2)).marginals(max_error=0.1)
