"""What one format, or one tool that writes it, does in its own way."""

import itertools
import os

import numpy as np
import pytest
from pgmpy.readwrite import BIFWriter, NETWriter, XDSLWriter, XMLBIFWriter

from pgmgnn import FactorModel, InvalidModelError, read_model
from tests.builders import bundled, bundled_path
from tests.formats.samples import (
    BIF,
    DNE,
    JOINT,
    NET,
    SAMPLES,
    STATES,
    XDSL,
    garden,
    joint,
    names,
)

AWKWARD = {
    "rain in May": ("very dry", "1,000 mm"),
    "pH": ("(-0.001, 5.5]", "(5.5, 7.0]", "[7.0, inf)"),
    "crop (t/ha)": ("[0;1.5[", "[1.5;3]"),
}
INTERVALS = {"Rain": ("[0;1[", "[1;3]"), "Soil": AWKWARD["pH"], "Crop": ("(0,1]", ">=1")}


@pytest.mark.parametrize("states", [AWKWARD, INTERVALS])
@pytest.mark.parametrize(
    ("writer", "name"), [(BIFWriter, "m.bif"), (NETWriter, "m.net"), (XDSLWriter, "m.xdsl")]
)
def test_what_pgmpy_writes_comes_back(saved, writer, name, states):
    if writer is XDSLWriter:
        states = dict(zip(STATES, states.values(), strict=True))
    writer(garden(states)).write(path := saved("", name))
    model = read_model(path)
    assert names(model) == states
    assert joint(model, states) == pytest.approx(JOINT)


def test_pgmpys_xmlbif_comes_back_with_the_states_that_it_rewrote(saved):
    model = read_model(saved(str(XMLBIFWriter(garden(AWKWARD))), "m.xml"))
    assert model.states("rain in May") == ("very dry", "1_000 mm")
    assert joint(model, AWKWARD) == pytest.approx(JOINT)


def test_agrum_quotes_nothing_in_a_net_file(saved):
    text = NET.replace('"sand" "loam" "clay"', " ".join(INTERVALS["Soil"]) + " ")
    text = text.replace("poor good", "[0;1[ [1;3]").replace("Rain", "rain in May")
    model = read_model(saved(text, "m.net"))
    assert list(names(model).values()) == [STATES["Rain"], INTERVALS["Soil"], INTERVALS["Rain"]]
    assert joint(model) == pytest.approx(JOINT)


def test_agrums_states_with_spaces_are_recovered(saved):
    text = """net { software = "aGrUM 3.3.1"; }
    node A { states = (very low high ); }
    node B { states = (very low high ); }
    node C { states = (level 1 level 2 ); }
    potential (A) { data = (0.2 0.8); }
    potential (C) { data = (0.2 0.8); }
    potential ( B | A ) { data = ((0.1 0.9)   % A=very low   \n(0.4 0.6));   % A=high   \n}
    """
    low_high = ["very low", "high"]
    states = [list(own) for own in names(read_model(saved(text, "m.net"))).values()]
    assert states == [low_high, low_high, ["level 1", "level 2"]]


@pytest.mark.parametrize(
    ("name", "old", "new", "warning"),
    [
        ("garden.bif", "discrete[3]", "discrete[4]", "another number is declared .line 7: 'Soil'"),
        ("garden.bif", "variable Crop", "---- \nvariable Crop", "passed over .line 8: '----'"),
        ("garden.xmlbif", "</NETWORK>", "</NETWORK><NETWORK/>", "networks after the first"),
    ],
)
def test_a_harmless_slip_gets_a_warning(saved, name, old, new, warning):
    with pytest.warns(UserWarning, match=warning):
        model = read_model(saved(SAMPLES[name].replace(old, new), name))
    assert joint(model) == pytest.approx(JOINT)


def test_a_file_of_another_kind_is_not_passed_over(saved):
    with pytest.raises(ValueError, match=r"line 1: expected 'network', .* found 'Not Found'"):
        read_model(saved("Not Found\n", "m.bif"))


def test_an_address_starts_no_comment(saved):
    text = BIF.replace("variable Crop {", "variable Crop { property see = file:///crops.txt ;")
    assert text != BIF
    assert joint(read_model(saved(text, "m.bif"))) == pytest.approx(JOINT)


def test_agrums_xdsl_has_the_first_parent_fastest(saved):
    text = XDSL.replace("GeNIe 4.1", "aGrUM 3.3.1")
    text = text.replace("0.6 0.4 0.8 0.2 0.4 0.6 0.1 0.9", "0.4 0.6 0.6 0.4 0.1 0.9 0.8 0.2")
    with pytest.warns(UserWarning, match=r"m\.xdsl: .*aGrUM's order .*'Crop'"):
        assert joint(read_model(saved(text, "m.xdsl"))) == pytest.approx(JOINT)


@pytest.mark.parametrize(
    "name",
    # pgmpy takes minutes to read them all.
    sorted(path.name[:-7] for path in bundled_path("asia").parent.glob("*.bif.gz"))
    if os.environ.get("PGMGNN_ALL_NETWORKS")
    else ["asia", "child", "alarm"],
)
def test_the_networks_in_pgmpys_wheel(name):
    model, theirs = read_model(bundled_path(name)), bundled(name)
    assert list(model.variables) == list(theirs.nodes)
    ours = model.to_pgmpy(directed=True)
    assert set(ours.edges) == set(theirs.edges)
    cpds = {cpd.variable: cpd for cpd in theirs.cpds}
    for cpd in ours.cpds:
        expected = cpds.pop(cpd.variable)
        assert (cpd.variables, cpd.state_names) == (expected.variables, expected.state_names)
        np.testing.assert_allclose(cpd.values, expected.values, rtol=1e-13)
    assert not cpds


def test_only_a_bayesian_network_goes_back_as_one(saved):
    network = read_model(saved(BIF, "m.bif")).to_pgmpy(directed=True)
    assert network.check_model()
    assert joint(FactorModel.from_pgmpy(network)) == pytest.approx(JOINT)
    with pytest.raises(ValueError, match="needs a Bayesian network"):
        FactorModel.from_factors([2], [[0]], [[0, 0]]).to_pgmpy(directed=True)


def test_letter_case_is_free_where_only_one_node_can_be_meant(saved):
    sloppy = read_model(saved(BIF.replace("Crop | Rain", "CROP | rain"), "m.bif"))
    alike = read_model(saved(BIF.replace("Soil", "rain"), "m.bif"))
    assert (sloppy.variables, alike.variables) == (list(STATES), ["Rain", "rain", "Crop"])
    assert joint(sloppy) == pytest.approx(JOINT)
    assert joint(alike) == pytest.approx(JOINT)


def test_hugins_unlabelled_states_and_absent_data(saved):
    text = """
    node a { states = ("" ""); subtype = interval; state_values = (0 2.5 infinity); }
    node b { states = ("" "many"); subtype = number; state_values = (1 9); }
    node c { states = ("" ""); subtype = boolean; }
    potential (a) { data = (1 3); model_nodes = (); model_data = (Distribution (1, 3)); }
    potential (b) { data = (1 1); }
    potential (c | a) { }"""
    with pytest.warns(UserWarning, match=r"no table is uniform.*'c'"):
        model = read_model(saved(text, "m.net"))
    assert names(model) == {
        "a": ("0 to 2.5", "2.5 to infinity"),
        "b": ("1", "many"),
        "c": ("false", "true"),
    }
    assert joint(model, "ac") == pytest.approx(np.array([[1, 1], [3, 3]]) / 8)


@pytest.mark.parametrize(
    ("fields", "states"),
    [
        ("states = (lo, hi); functable = (hi, lo, #1);", ("lo", "hi")),
        ("numstates = 2; functable = (1, 0, 1);", ("0", "1")),
        ('levels = (5, 9); statetitles = (, "a, b"); functable = (9, 5, 9);', ("5", "a, b")),
        ("discrete = FALSE; levels = (0, 1, 2); functable = (1, 0.5, 2);", ("0 to 1", "1 to 2")),
        ("discrete = FALSE; states = (a, b); levels = (4, 2, 0); functable = (1, 3, 0);", "ab"),
    ],
)
def test_neticas_deterministic_nodes(saved, fields, states):
    text = DNE.replace("node TITLE1", f"node Y {{ parents = (Soil); {fields} }}; node TITLE1")
    model = read_model(saved(text, "m.dne"))
    assert model.states("Y") == tuple(states)
    assert joint(model, ["Y"]) == pytest.approx([0.5, 0.5])
    assert joint(model, ["Soil", "Y"])[:, 1] == pytest.approx([0.2, 0, 0.3])


def test_what_netica_saves_beside_the_tables_is_not_passed_over_in_silence(saved):
    text = DNE.replace("(#1)", "(@imposs, @imposs)").replace("belief =", "evidence = clay; x =")
    with pytest.warns(UserWarning, match="m.dne") as caught:
        model = read_model(saved(text, "m.dne"))
    assert [str(warning.message).rpartition(": ")[2] for warning in caught] == [
        "findings that were saved in the file are not applied ('Soil')",
        "rows marked @imposs are taken as uniform ('Crop')",
    ]
    assert joint(model)[1, 2] == pytest.approx([0.045, 0.045])


def genie_node(tag, body):
    states = '<state id="bad" /><state id="mild" /><state id="none" />'
    node = f'<{tag} id="Y">{states}<parents>Rain Soil</parents>{body}</{tag}>'
    return XDSL.replace("</nodes>", f"{node}</nodes>")


def test_genies_deterministic_node(saved):
    text = genie_node(
        "deterministic", "<resultingstates>bad none mild\nmild bad bad</resultingstates>"
    )
    table = joint(read_model(saved(text, "m.xdsl")), ["Rain", "Soil", "Y"])
    assert table == pytest.approx(JOINT.sum(2)[..., None] * np.eye(3)[[[0, 2, 1], [1, 0, 0]]])


def test_genies_noisy_max_is_the_worst_of_independent_draws(saved):
    never, leak = [0, 0, 1], [0, 1e-30, 1]
    wet, loam, clay = [0.5, 0.3, 0.2], [0.1, 0.6, 0.3], [0, 0.2, 0.8]
    parameters = " ".join(map(str, [*wet, *never, *loam, *clay, *never, *leak]))
    body = f"<strengths>1 0 1 2 0</strengths><parameters>{parameters}</parameters>"
    expected = np.zeros((2, 3, 3))
    for rain, soil, *draws in itertools.product(range(2), *[range(3)] * 4):
        causes = [[never, wet][rain], [never, loam, clay][soil], leak]
        chance = np.prod([cause[draw] for cause, draw in zip(causes, draws, strict=True)])
        expected[rain, soil, min(draws)] += chance * JOINT[rain, soil].sum()
    model = read_model(saved(genie_node("noisymax", body), "m.xdsl"))
    assert joint(model, ["Rain", "Soil", "Y"]) == pytest.approx(expected, rel=1e-12, abs=0)


def netica_child(saved, probs, states="a, b, c"):
    text = f"""bnet n {{
        node X {{ states = (no, yes); probs = (0.25); }};
        node Y {{ states = ({states}); parents = (X); probs = {probs}; }};
    }};"""
    return read_model(saved(text, "m.dne"))


@pytest.mark.parametrize(
    "probs",
    [
        "((0.1, 0.2), (0.7, 0.3))",
        "(0.1, 0.2, 0.7, 0.3)",
        "((0.1, 0.2, 0.7), // the next is short\n (0.7, 0.3))",
    ],
)
def test_neticas_rows_may_leave_out_their_last_probability(saved, probs):
    expected = np.array([[0.1, 0.2, 0.7], [0.7, 0.3, 0]]) * [[0.25], [0.75]]
    assert joint(netica_child(saved, probs), ["X", "Y"]) == pytest.approx(
        expected, rel=1e-12, abs=0
    )


@pytest.mark.parametrize(
    ("probs", "states", "message"),
    [
        ("((0.3, 0.7))", "a, b", "has 2 entries, but needs 4"),  # A whole row is missing.
        ("((0.1), (0.2, 0.3, 0.5))", "a, b, c", "has 4 entries, but needs 6"),
        ("((0.6, 0.6), (0.2, 0.3))", "a, b, c", "sums to 1.2 for X=no"),
    ],
)
def test_a_table_that_is_short_in_another_way_is_refused(saved, probs, states, message):
    with pytest.raises(InvalidModelError, match=message):
        netica_child(saved, probs, states)


@pytest.mark.parametrize(
    "fields",
    [
        "model_nodes = (); model_data = ( );",
        "model_nodes = (a); model_data = (, ); samples_per_interval = 25;",
        "data = ((1 1 1) (1 1 1)); model_nodes = (); model_data = ();",
    ],
)
@pytest.mark.filterwarnings("ignore:.*no table is uniform")
def test_hugins_empty_expressions_are_no_equation(saved, fields):
    text = f"""node a {{ states = ("x" "y"); }} node b {{ states = ("p" "q" "r"); }}
    potential (a) {{ data = (0.25 0.75); }} potential (b | a) {{ {fields} }}"""
    expected = np.outer([0.25, 0.75], [1 / 3] * 3)
    assert joint(read_model(saved(text, "m.net")), "ab") == pytest.approx(expected)


@pytest.mark.parametrize("fields", ["", 'equation = "";'])
def test_a_netica_node_with_no_table_is_uniform(saved, fields):
    text = f"""bnet n {{ node a {{ states = (x, y); probs = (0.25, 0.75); }};
    node b {{ states = (p, q, r); parents = (a); {fields} }}; }};"""
    with pytest.warns(UserWarning, match=r"no table is uniform, as in Netica \('b'\)"):
        model = read_model(saved(text, "m.dne"))
    assert joint(model, "ab") == pytest.approx(np.outer([0.25, 0.75], [1 / 3] * 3))
