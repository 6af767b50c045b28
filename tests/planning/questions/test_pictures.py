"""An engine's `plot`, judged by what stands in the axes."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pytest
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DynamicBayesianNetwork

from pgmgnn import (
    AutoInference,
    FactorModel,
    LoopyBPInference,
    MPLPInference,
    NoisyOr,
    Parity,
    Potts,
    TooLargeError,
    ising_model,
    read_model,
)
from pgmgnn.engines.picture.results import picture_bytes
from tests.builders import bundled_path, directed, factor, grid, markov, sprinkler
from tests.fakes import FakeSampler


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def boxes(ax):
    """Each variable's frame and its texts, by the first of those, which is its name."""
    found = {}
    for frame in (patch for patch in ax.patches if not patch.get_fill()):
        texts = [text for text in ax.texts if frame.get_bbox().contains(*text.get_position())]
        found[texts[0].get_text()] = frame, texts
    return found


def words(ax, name):
    return [text.get_text() for text in boxes(ax)[name][1]]


def links(ax):
    """The names at the two ends of each line. A factor's square is None."""
    outlines = {name: frame.get_bbox().padded(0.01) for name, (frame, _) in boxes(ax).items()}

    def at(point):
        return next((name for name, box in outlines.items() if box.contains(*point)), None)

    return {(at(line[0]), at(line[-1])) for line in ax.collections[0].get_segments()}


def odd_model():
    names = [r"$\oops$", "long " * 40, ("t", 1), "two\nlines", 0, "alone"]
    scopes = [[0, 1, 2, 3, 4], [3, 4], [5]]
    tables = [Parity(), Potts(1), np.sin(np.arange(300))]
    return FactorModel.from_factors([2] * 5 + [300], scopes, tables, variables=names)


def noisy_or(parents):
    scopes = [[parent] for parent in range(parents)] + [list(range(parents + 1))]
    tables = [np.log([0.9, 0.1])] * parents + [NoisyOr([0.5] * parents)]
    model = FactorModel.from_factors([2] * (parents + 1), scopes, tables)
    children = np.r_[: parents + 1, parents + 1 : model.factors.num_variables]
    return FactorModel(model.domain, model.factors, children, model.wide)


def weather():
    network = DynamicBayesianNetwork([(("sky", 0), ("coat", 0)), (("sky", 0), ("sky", 1))])
    network.add_cpds(
        TabularCPD(("sky", 0), 2, [[0.5], [0.5]]),
        TabularCPD(("sky", 1), 2, [[0.9, 0.2], [0.1, 0.8]], [("sky", 0)], [2]),
        TabularCPD(("coat", 0), 2, [[0.7, 0.1], [0.3, 0.9]], [("sky", 0)], [2]),
    )
    return network


MODELS = {
    "asia": lambda: read_model(bundled_path("asia")),
    "alarm": lambda: read_model(bundled_path("alarm")),
    "grid": lambda: grid(4),
    "clique": lambda: ising_model("complete", 8, seed=0),
    "star": lambda: ising_model("star", 16, seed=0),
    "odd": odd_model,
    "dynamic": weather,
    "one": lambda: grid(1),
    "unlinked": lambda: FactorModel.pairwise(np.zeros((5, 2)), [], Potts(1)),
    "no arrows": lambda: directed(FactorModel.from_factors([1, 1], [[0], [1]], [[0.0], [0.0]])),
}


@pytest.mark.parametrize("name", MODELS)
def test_nothing_overlaps(name):
    engine = AutoInference(MODELS[name]())
    ax = engine.plot()
    ax.figure.canvas.draw()
    assert len(boxes(ax)) == len(engine.variables)
    outlines = [patch.get_bbox() for patch in ax.patches]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(outlines, 2))
    for line in ax.collections[0].get_segments():
        points = np.linspace(line[:-1], line[1:], 8).reshape(-1, 2)
        assert not any(box.padded(-0.1).count_contains(points) for box in outlines)
    assert_texts_fit(ax)


def assert_texts_fit(ax):
    for frame, texts in boxes(ax).values():
        extents = [text.get_window_extent() for text in texts]
        outline = frame.get_window_extent()
        assert all(outline.count_contains(extent.corners()) == 4 for extent in extents)
        assert not any(a.padded(-1).overlaps(b) for a, b in itertools.combinations(extents, 2))


def test_a_long_chain_is_folded_to_fit_a_page():
    ax = AutoInference(ising_model("path", 30, seed=0)).plot()
    assert ax.figure.get_size_inches().max() < 14
    assert links(ax) == {(str(at), str(at + 1)) for at in range(29)}


def test_text_shrinks_to_fit_the_axes_that_are_given():
    _, given = plt.subplots(figsize=(5, 4), dpi=200)
    assert AutoInference(grid(4)).plot(ax=given) is given
    given.figure.canvas.draw()
    assert_texts_fit(given)


def test_a_bayesian_network_has_its_posterior_and_arrows_that_point_down():
    ax = AutoInference(sprinkler()).plot({"wet": "yes"})
    assert words(ax, "rain") == ["rain", "no", "55.8%", "yes", "44.2%"]
    assert words(ax, "wet") == ["wet", "no", "0%", "yes", "100%"]
    assert links(ax) == {("rain", "wet"), ("sprinkler", "wet")}
    ax.figure.canvas.draw()
    height = {name: frame.get_window_extent().y0 for name, (frame, _) in boxes(ax).items()}
    assert height["rain"] == height["sprinkler"] > height["wet"]


def test_do_cuts_the_arrows_into_its_variable():
    ax = AutoInference(sprinkler()).plot(do={"wet": "yes"})
    assert links(ax) == set()
    assert "20.0%" in words(ax, "rain")


def test_wide_factors_show_no_hidden_variables():
    ax = AutoInference(noisy_or(20)).plot({20: 1})
    assert links(ax) == {(str(parent), "20") for parent in range(20)}
    checks = FactorModel.from_factors([2] * 20, [range(20)], [Parity()])
    assert links(AutoInference(checks).plot()) == {(str(at), None) for at in range(20)}


def test_a_factor_graph_has_a_square_for_a_factor_on_three():
    network = markov(factor("abc", np.ones((2, 2, 2))), factor("cd", [[1, 2], [3, 4]]))
    ax = AutoInference(network.to_factor_graph()).plot()
    assert links(ax) == {("a", None), ("b", None), ("c", None), ("c", "d")}


def test_a_dynamic_network_has_two_steps_or_as_many_as_are_mentioned():
    engine = AutoInference(weather())
    assert ("sky, t=0", "sky, t=1") in links(engine.plot())
    shown = boxes(engine.plot({("coat", 500): 1}))
    assert {"sky, t=499", "coat, t=500"} <= set(shown)
    assert len(shown) < 10


def test_a_large_model_shows_the_neighbourhood_with_the_whole_model_s_posterior():
    engine = LoopyBPInference(grid(30, coupling=0.3))
    ax = engine.plot({0: 1}, iter([465]))
    near = {at for at in range(900) if abs(at // 30 - 15) + abs(at % 30 - 15) <= 3}
    assert set(map(int, boxes(ax))) == near
    assert words(ax, "466")[2] == f"{engine.marginals({0: 1})[466][0]:.1%}"
    assert [boxes(ax)[name][0].get_linestyle() for name in ("467", "468")] == ["-", "--"]
    assert ax.texts[-1].get_text().startswith("25 of 900 variables.")
    assert "no error estimate" in ax.texts[-2].get_text()


@pytest.mark.usefixtures("nothing_is_cheap")
def test_errors_are_marked():
    ax = FakeSampler().engine(grid(4)).plot({0: 1})
    assert "±2.0%" in words(ax, "5")
    assert not any("±" in word for word in words(ax, "0"))


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(TooLargeError, match="at most 60 variables"):
        AutoInference(grid(8)).plot(variables=range(61))
    with pytest.raises(ValueError, match="did you mean 'rain'"):
        AutoInference(sprinkler()).plot(variables=["Rain"])
    with pytest.raises(NotImplementedError, match="GNNInference"):
        MPLPInference(sprinkler()).plot()
    assert not plt.get_fignums()


@pytest.mark.parametrize(
    ("suffix", "start"), [(".PNG", b"\x89PNG"), (".svg", b"<?xml"), (".pdf", b"%PDF")]
)
def test_a_picture_as_a_file(suffix, start):
    assert picture_bytes(AutoInference(sprinkler()).plot(), suffix).startswith(start)


def test_an_intervention_is_not_drawn_as_evidence():
    def texts(**given):
        return " ".join(text.get_text() for text in AutoInference(sprinkler()).plot(**given).texts)

    done = texts(do={"wet": "yes"})
    assert "do(wet)" in done
    assert "intervention" in done
    assert "evidence" not in done
    both = texts(do={"rain": "yes"}, evidence={"wet": "yes"})
    assert all(part in both for part in ("do(rain)", "intervention", "evidence"))
    assert "do(wet)" not in both
