import numpy as np
import pandas as pd
import pytest

from pgmgnn import ExactInference, GNNInference, ImpossibleEvidenceError
from tests.builders import factor, grid, markov, sprinkler


@pytest.fixture
def inference():
    return ExactInference(sprinkler())


@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_empty_cells_absent_columns_and_repeated_labels(inference, dtype):
    cells = {"wet": ["yes", "yes", None, "yes"], "sprinkler": [None, "no", "", None]}
    frame = pd.DataFrame(cells, index=[7, 7, 2, 7], dtype=dtype)
    states = inference.predict(frame)
    assert states.index.tolist() == [7, 7, 2, 7]
    assert states.to_dict("list") == {
        "wet": ["yes", "yes", "no", "yes"],
        "sprinkler": ["yes", "no", "no", "yes"],
        "rain": ["no", "yes", "no", "no"],
    }
    probabilities = inference.predict_probability(frame)
    assert probabilities.index.tolist() == [7, 7, 2, 7]
    assert probabilities["rain_yes"].tolist() == pytest.approx(
        [0.1714 / 0.3874, 1, 0.2, 0.1714 / 0.3874]
    )
    assert probabilities["wet_yes"].tolist() == pytest.approx([1, 1, 0.3874, 1])


def test_probabilities_match_pgmpy(inference):
    frame = pd.DataFrame({"wet": ["yes", "no"]})
    theirs = sprinkler().predict_probability(frame)
    pd.testing.assert_frame_equal(inference.predict_probability(frame), theirs, check_like=True)


@pytest.mark.parametrize("states", [[1, 2], ["1", "2"]])
def test_integers_that_pandas_turned_to_floats(states):
    model = markov(factor("ab", [[5, 1], [1, 3]], {"a": states, "b": states}))
    result = ExactInference(model).predict(pd.DataFrame({"a": [2.0, np.nan]}))
    assert result["b"].tolist() == states[::-1]


def test_tuples_as_names():
    names = {(0, 0): [(1, 2), (3, 4)], (0, 1): [True, False]}
    inference = ExactInference(markov(factor(names, [[5, 1], [1, 3]], names)))
    result = inference.predict(pd.DataFrame({(0, 1): [False, True]}))
    assert result.columns.tolist() == [(0, 1), (0, 0)]
    assert result.iloc[:, 1].tolist() == [(3, 4), (1, 2)]


def test_states_that_are_equal_but_of_other_types_keep_their_types():
    names = {"a": [0, 1], "b": [False, True], "c": [0, 1]}
    draws = ExactInference(markov(factor(names, np.ones((2, 2, 2)), names))).sample(3)
    assert draws.dtypes.to_dict() == {"a": np.int64, "b": bool, "c": np.int64}
    assert list(draws) == ["a", "b", "c"]


def test_no_rows_and_no_columns(inference):
    assert inference.predict(pd.DataFrame({"wet": []})).shape == (0, 3)
    assert inference.predict_probability(pd.DataFrame({"wet": []})).shape == (0, 4)
    priors = inference.predict_probability(pd.DataFrame(index=[0, 1]))
    assert priors["rain_yes"].tolist() == pytest.approx([0.2, 0.2])


@pytest.mark.parametrize("method", ["predict", "predict_probability"])
def test_errors_name_the_row_and_the_column(inference, method):
    ask = getattr(inference, method)
    with pytest.raises(ValueError, match="unknown variable 'Wet'; did you mean 'wet'"):
        ask(pd.DataFrame({"Wet": ["yes"]}))
    with pytest.raises(ValueError, match=r"row 'q', column 'wet'.*no state 'damp'"):
        ask(pd.DataFrame({"wet": ["yes", "damp"]}, index=["p", "q"]))
    dry = pd.DataFrame(
        {"rain": ["yes", "yes", "no"], "sprinkler": "no", "wet": "yes"}, index=[5, 6, 7]
    )
    with pytest.raises(ImpossibleEvidenceError, match=r"row 7 .* column 'wet' cannot be 'yes'"):
        ask(dry)


def test_columns_that_would_collide_are_refused():
    model = markov(factor(["a", "a_b"], np.ones((2, 2)), {"a": ["b_c", "d"], "a_b": ["c", "e"]}))
    with pytest.raises(ValueError, match="'a_b_c'"):
        ExactInference(model).predict_probability(pd.DataFrame(index=[0]))


def test_a_row_gets_the_same_answer_in_any_batch():
    inference = GNNInference(grid(5))
    together = inference.predict_probability(pd.DataFrame({0: [0, 1, 1], 12: [1, np.nan, 0]}))
    alone = inference.marginals({0: 1})
    assert together.loc[1, ["7_0", "7_1"]].to_numpy() == pytest.approx(alone[7], abs=1e-6)
