import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from pgmgnn import Assignment, ExactInference, FactorModel, GNNInference, Marginals
from pgmgnn.methods.method import MarginalEstimate, ModeEstimate
from pgmgnn.model.domain import Domain
from tests.builders import factor, grid, markov, sprinkler


def test_marginals_as_a_mapping_and_a_frame():
    result = ExactInference(sprinkler()).marginals({"wet": "yes"})
    assert list(result) == ["rain", "wet", "sprinkler"]
    assert result.get("snow") is None
    with pytest.raises(KeyError, match="did you mean 'rain'"):
        result["Rain"]
    assert result.to_frame().iloc[3].tolist() == ["wet", "yes", 1.0]
    assert repr(result).splitlines() == [
        "Marginals(3 variables, log_z=-0.948298, exact, method='exact')",
        "  rain       no: 0.5576  yes: 0.4424",
        "  wet        no: 0       yes: 1",
        "  sprinkler  no: 0.2891  yes: 0.7109",
    ]


def test_an_assignment_equals_a_dict():
    state = ExactInference(sprinkler()).mpe({"wet": "yes"})
    assert state == {"rain": "no", "sprinkler": "yes", "wet": "yes"}
    assert state.upper_bound == pytest.approx(state.log_score)
    assert repr(state).splitlines()[1:] == [
        "  rain       no",
        "  wet        yes",
        "  sprinkler  yes",
    ]


def test_an_assignment_as_a_frame_keeps_its_names():
    names = {("a", 1): [(0, 0), (0, 1)], 2: [True, False], "c": [1.5, 7]}
    model = markov(*(factor([name], [1, 3], {name: own}) for name, own in names.items()))
    frame = ExactInference(model).mpe().to_frame()
    assert list(frame) == ["variable", "state"]
    assert repr(frame.to_numpy().tolist()) == "[[('a', 1), (0, 1)], [2, False], ['c', 7]]"


def test_a_large_result_shows_its_first_values_and_errors_without_listing_the_rest():
    size = 1_000_000
    domain = Domain(np.full(size, 2))
    estimate = MarginalEstimate(np.tile([1e-7, 1 - 1e-7], size), error=np.full(2 * size, 0.02))
    marginals = Marginals(domain, estimate)
    assert repr(marginals).splitlines()[1] == "  0  0: 1e-07  1: 1.0000  +- 0.02"
    assert "&plusmn; 0.02" in marginals._repr_html_()
    for result in marginals, Assignment(domain, ModeEstimate(np.zeros(size, int)), 0.0):
        assert repr(result).endswith("... and 999,990 more")
        assert result._repr_html_().count("<tr>") == 40
    assert "error" not in vars(marginals)  # which is a dict of a million


def test_many_states_show_the_likeliest_and_the_sum_of_the_rest():
    probabilities = np.full(1000, 0.1 / 997)
    probabilities[[5, 700, 999]] = 0.2, 0.4, 0.3
    result = Marginals(Domain(np.array([1000])), MarginalEstimate(probabilities))
    assert repr(result).endswith("5: 0.2000  700: 0.4000  999: 0.3000  (997 others): 0.1000")


@pytest.mark.parametrize("question", ["marginals", "mpe"])
def test_names_stay_text(question):
    names = {"<script>a</script>": ["<b>&amp;", "\x1b[2J\n"]}
    result = getattr(ExactInference(markov(factor(names, [3, 1], names))), question)()
    page = result._repr_html_()
    assert "&lt;script&gt;a&lt;/script&gt;" in page
    assert "&lt;b&gt;&amp;amp;" in page
    assert "\x1b" not in repr(result)
    assert len(repr(result).splitlines()) == 2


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


def test_results_are_arrays_in_the_models_order():
    tables = [np.log([0.1, 0.2, 0.7]), np.log([0.6, 0.4])]
    names = {"variables": ["z", "a"], "states": [[2, 1, 0], ["yes", "no"]]}
    inference = ExactInference(FactorModel.from_factors([3, 2], [[0], [1]], tables, **names))
    marginals, best = inference.marginals(), inference.mpe()
    for as_array in np.asarray, lambda result: result.to_numpy():
        assert as_array(marginals) == pytest.approx(np.array([[0.1, 0.2, 0.7], [0.6, 0.4, 0]]))
        assert as_array(best).tolist() == [2, 0]
        as_array(best)[0] = as_array(marginals)[0] = 1
    assert best["z"] == 0
    assert marginals["z"] == pytest.approx([0.1, 0.2, 0.7])
    assert np.array([marginals, marginals], np.float32).shape == (2, 2, 3)
    assert pd.Series(best).to_dict() == {"z": 0, "a": "yes"}
