import numpy as np
import pytest

from pgmgnn.methods.propagation.iteration import iterate, iterate_in_threads
from pgmgnn.methods.propagation.wiring import Schedule, wire
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.runtime.budget import Budget
from tests.builders import grid


def run(schedule, *budget, method=iterate):
    wiring = wire(prune(grid(5, 0.5, states=3).factors).factors)
    messages = np.zeros(wiring.slot_start[-1])
    return method(wiring, messages, schedule, *budget), messages.tolist()


@pytest.mark.parametrize("in_turn", [False, True])
def test_shorter_slices_and_more_threads_change_nothing(in_turn, monkeypatch):
    schedule = Schedule(max_sweeps=300, tolerance=1e-2, in_turn=in_turn)
    whole = run(schedule)
    assert whole[0].sweeps < 300
    monkeypatch.setattr("pgmgnn.methods.propagation.wiring.SLICE_WORK", 1100)
    monkeypatch.setattr("pgmgnn.methods.propagation.iteration.thread_count", lambda _: 3)
    assert run(schedule) == run(schedule, method=iterate_in_threads) == whole


def test_a_deadline_that_has_passed_allows_one_slice_and_reports_its_residual():
    assert run(Schedule(max_sweeps=1000, tolerance=1e-12), Budget.starting_now(0)) == run(
        Schedule(max_sweeps=8)
    )
