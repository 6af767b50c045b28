import matplotlib.pyplot as plt
import numpy as np
import pytest

from pgmgnn import Assignment, ExactInference, GNNInference
from pgmgnn.methods.method import ModeEstimate
from tests.builders import factor, grid, markov, sprinkler


def test_marginals_as_a_mapping_and_a_frame():
    result = ExactInference(sprinkler()).marginals({"wet": "yes"})
    assert list(result) == ["rain", "wet", "sprinkler"]
    assert result.get("snow") is None
    with pytest.raises(KeyError, match="did you mean 'rain'"):
        result["Rain"]
    assert result.to_frame().iloc[3].tolist() == ["wet", "yes", 1.0]
    assert repr(result) == "Marginals(3 variables, log_z=-0.948298, exact, method='exact')"


def test_an_assignment_equals_a_dict():
    state = ExactInference(sprinkler()).mpe({"wet": "yes"})
    assert state == {"rain": "no", "sprinkler": "yes", "wet": "yes"}
    assert state.upper_bound == pytest.approx(state.log_score)


def test_only_a_reduced_model_claims_to_be_exact():
    assert GNNInference(sprinkler()).marginals().exact
    assert not GNNInference(grid(14)).marginals().exact
    assert not GNNInference(grid(14)).mpe().exact


def test_a_plot_shows_names_as_text():
    names = {r"$\oops$": [r"$\worse$", "fine"]}
    ax = ExactInference(markov(factor(names, [3, 1], names))).marginals().plot()
    ax.figure.canvas.draw()  # mathtext would raise here
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"$\oops$"]
    assert [text.get_text() for text in ax.texts] == [r"$\worse$ 75%", "fine 25%"]
    plt.close(ax.figure)


def test_a_large_plot_keeps_the_least_certain():
    ax = ExactInference(grid(7)).marginals({0: 1}).plot()
    shown = [label.get_text() for label in ax.get_yticklabels()]
    assert len(shown) == 40
    assert "0" not in shown
    plt.close(ax.figure)


@pytest.mark.parametrize(
    ("bound", "is_proved", "shown"),
    [(2 - 1e-13, False, 2), (2 + 1e-13, True, 2), (1.9, False, 1.9), (2.1, False, 2.1)],
)
def test_a_bound_is_moved_only_by_rounding(bound, is_proved, shown):
    state = Assignment(grid(1).domain, ModeEstimate(np.array([0]), bound, is_proved), 2.0)
    assert (state.upper_bound, state.exact) == (shown, is_proved)
