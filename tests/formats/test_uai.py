import math
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pgmpy.readwrite import UAIReader, UAIWriter

from pgmgnn import (
    ExactInference,
    FactorModel,
    InvalidModelError,
    read_evidence,
    read_uai,
    write_uai,
)
from pgmgnn.formats.uai import read_query
from tests.builders import sprinkler
from tests.formats.samples import JOINT, garden, joint
from tests.strategies import loopy_models

BAYES = "BAYES 2 2 2 2 1 0 2 0 1 2 0.2 0.8 4 0.9 0.1 0.3 0.7"


@pytest.mark.parametrize(
    "text",
    [
        BAYES,
        "\ufeff# a comment\r\nbayes\r\n2\r\n2\t2\r\n2\r\n1 0 # another\r\n"
        "2 0 1\r\n\r\n2 2e-1 .8 4 9E-1 .1 .3 7e-1",
        "c from 2016\n" + BAYES.replace(" 4 ", "\n  c 5 6\ncomment\n4 "),
        "MARKOV 2 2 2 2 1 0 2 1 0 2 0.2 0.8 4 0.9 0.3 0.1 0.7",
    ],
)
def test_the_last_variable_varies_fastest_however_the_file_is_typed(saved, text):
    assert ExactInference(read_uai(saved(text))).marginals()[1] == pytest.approx([0.42, 0.58])


def test_odd_but_valid_structure(saved):
    """A constant, a repeated factor, a single state and a variable in no factor."""
    result = ExactInference(
        read_uai(saved("MARKOV 3 2 1 3 3 0 2 0 1 1 0 1 5 2 1 2 2 1 2"))
    ).marginals()
    assert result[0] == pytest.approx([0.2, 0.8])
    assert result[2] == pytest.approx([1 / 3] * 3)
    assert result.log_z == pytest.approx(math.log(5 * 5 * 3))


def test_values_past_float64_survive_both_ways(saved):
    path = saved("MARKOV 1 4 1 1 0 4 1e-400 1e400 0 4e-5")
    expected = [-400 * math.log(10), 400 * math.log(10), -math.inf, math.log(4e-5)]
    write_uai(read_uai(path), path)
    assert read_uai(path).factors.log_table == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "starts with MARKOV or BAYES"),
        ("network alarm {", "found 'network'"),
        (b"\xff\xfeM\0", "not UTF-8"),
        ("MARKOV 1000000000000 2", "more than the file holds"),
        ("MARKOV 1 2 1000000000000 1 0", "more than the file holds"),
        ("MARKOV 1 2.5 0", "whole number, not 2.5"),
        ("MARKOV 1 2 1 1 7 2 1 1", "names variable 7"),
        ("MARKOV 1 2 1 1 0 3 1 1 1", "declares 3 entries, but its scope needs 2"),
        ("MARKOV 2 9999999 9999999 1 2 0 1 99999980000001 1", "ends before the table of factor 0"),
        (BAYES[:-4], "ends before the table of factor 1"),
        (BAYES + " 5", "1 numbers follow"),
        (BAYES.replace("0.3", "0,3"), "'0,3'"),
        (BAYES.replace("0.3", "-0.3"), r"factor 1, over \[0, 1\], has a negative"),
        (BAYES.replace("0.3", "-1e-400"), "negative"),
        (BAYES.replace("0.3", "inf"), "infinite"),
    ],
)
def test_a_bad_model_names_the_file_and_the_cause(saved, text, message):
    with pytest.raises(InvalidModelError, match=rf"model\.uai: line 1: .*{message}"):
        read_uai(saved(text))


@given(case=loopy_models(), name=st.sampled_from(["m.uai", "m.uai.gz", "m.UAI.xz", "m.LG.bz2"]))
def test_a_model_survives_writing(saved, case, name):
    write_uai(case.model(), path := saved("", name))
    for ours, theirs in zip(read_uai(path).factors, case.model().factors, strict=True):
        assert ours == pytest.approx(theirs, abs=1e-14)


def test_pgmpy_reads_the_numbers_that_we_write(saved):
    values = [1e-5, 3e-120, 1e-310, 2.5e22, 0, 4e-5]
    with np.errstate(divide="ignore"):
        write_uai(FactorModel.from_factors([2, 3], [[0, 1]], [np.log(values)]), path := saved(""))
    (factor,) = UAIReader(path).get_model().factors
    assert factor.values.ravel() == pytest.approx(values, rel=1e-9, abs=0)


def test_a_bayes_file_by_pgmpy_is_read_in_its_order_with_a_warning(saved):
    with pytest.warns(UserWarning, match=r"model\.uai: .*pgmpy's UAIWriter"):
        model = read_uai(saved(str(UAIWriter(garden()))))
    # pgmpy numbers the variables by cardinality and then by name: Crop, Rain, Soil.
    assert joint(model).transpose(1, 2, 0) == pytest.approx(JOINT)
    assert model.child.tolist() == [0, 1, 2]


def numbers(table):
    return f"{table.size}\n  {' '.join(map(str, table.ravel()))}\n\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_network_of_agrum_has_its_first_parent_fastest(saved, ending):
    cpd = np.random.default_rng(0).dirichlet([1, 1], (2, 3))
    priors = np.array([0.2, 0.8]), np.array([0.1, 0.3, 0.6])
    scopes = "BAYES\n3\n2 3 2 \n3\n1 0   # a\n1 1   # b\n3 0 1 2   # c\n\n"
    text = scopes + "".join(map(numbers, [*priors, cpd.swapaxes(0, 1)]))
    with pytest.warns(UserWarning, match="order of aGrUM"):
        model = read_uai(saved(text.replace("\n", ending)))
    assert joint(model, range(3)) == pytest.approx(np.einsum("a,b,abc->abc", *priors, cpd))
    assert model.child.tolist() == [0, 1, 2]


def test_a_field_of_agrum_has_the_order_of_its_comments(saved):
    table = np.random.default_rng(0).random((2, 3, 4))
    scopes = "MARKOV\n3 # nbr Nodes\n2 3 4 \n1 # nbr Factors \n3 1 0 2 \n\n"
    text = scopes + numbers(table.transpose(1, 2, 0)).replace("\n", " # {0, 2, 1}\n", 1)
    with pytest.warns(UserWarning, match="order of aGrUM"):
        model = read_uai(saved(text))
    assert joint(model, range(3)) == pytest.approx(table)
    with pytest.raises(InvalidModelError, match=r"factor 0 has the scope .* lists \[0, 2, 7\]"):
        read_uai(saved(text.replace("2, 1}", "2, 7}")))


@pytest.mark.parametrize(
    "text",
    [
        "MARKOV 2 2 2 1 2 0 1\n4 # {0, 1} is the scope\n1 2 3 4",
        "MARKOV\n2\n2 2\n1\n2 0 1   # a pair\n4 1 2 3 4",
    ],
)
def test_other_comments_leave_the_order_alone(saved, text):
    with warnings.catch_warnings(action="error"):
        assert joint(read_uai(saved(text)), range(2)).ravel() == pytest.approx([1, 2, 3, 4])


@pytest.mark.parametrize(
    ("text", "child"),
    [
        (BAYES, [0, 1]),
        ("BAYES 2 2 2 2 2 0 1 1 0 4 0.9 0.1 0.1 0.9 2 0.2 0.8", [1, 0]),
        (BAYES.replace("BAYES", "MARKOV"), None),
        (BAYES.replace("0.9 0.1 0.3 0.7", "0 0.1 0 0.7"), None),  # evidence is folded in
        (BAYES.replace("0.7", "0.695"), None),
        ("BAYES 2 2 2 2 2 1 0 2 0 1 4 .9 .1 .3 .7 4 .9 .1 .3 .7", None),  # a cycle
        ("BAYES 2 2 2 2 1 0 1 0 2 .2 .8 2 .2 .8", None),  # two tables for one variable
        ("BAYES 1 2 2 0 1 0 1 1 2 .2 .8", None),
    ],
)
def test_only_the_cpds_of_a_network_keep_their_direction(saved, text, child):
    with warnings.catch_warnings(action="error"):
        model = read_uai(saved(text))
    assert (model.child is None) if child is None else model.child.tolist() == child
    assert (joint(model) == joint(read_uai(saved(text.replace("BAYES", "MARKOV"))))).all()


def test_a_query_file(saved):
    assert read_query(saved("2\n3 0\n")) == [3, 0]
    with pytest.raises(ValueError, match=r"model\.uai: the file declares 3 variables but holds 2"):
        read_query(saved("3 3 0"))


def test_a_pgmpy_model_is_written_by_position(saved):
    write_uai(sprinkler(), path := saved(""))
    assert ExactInference(read_uai(path)).marginals()[1][1] == pytest.approx(0.3874)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", {}),
        ("0", {}),
        ("1 0", {}),
        ("1 4 1", {4: 1}),
        ("1\n2 4 1 0 3 \n", {4: 1, 0: 3}),
        ("2 4 1 4 1", {4: 1}),
    ],
)
def test_evidence(saved, text, expected):
    assert read_evidence(saved(text)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3 4 1", "declares 3"),
        ("2 1 0 1 1 0", "one sample"),
        ("2 4 1 4 0", "two different"),
        ("1 4 -1", "whole"),
        ("1 a b", "'a'"),
    ],
)
def test_bad_evidence(saved, text, message):
    with pytest.raises(ValueError, match=message):
        read_evidence(saved(text))


WORDS = st.sampled_from(
    ["0", "1", "2", "3", "4", "64", "-1", ".5", "1e9", "1e30", "1e999", "nan", "x", "#", ""]
)


@settings(max_examples=200)
@given(content=st.binary(max_size=20) | st.lists(WORDS, max_size=8).map(" ".join))
def test_any_evidence_file_gives_evidence_or_a_clear_error(saved, content):
    try:
        evidence = read_evidence(saved(content))
    except ValueError as error:
        message = str(error)
    else:
        assert all(
            type(number) is int and number >= 0 for pair in evidence.items() for number in pair
        )
        return
    assert "model.uai: " in message


@pytest.mark.parametrize("name", ["x.bif", "x.NET.gz", "x.xml", "x.fg"])
def test_another_formats_suffix_is_refused_and_its_file_kept(tmp_path, name):
    (tmp_path / name).write_text("precious")
    with pytest.raises(ValueError, match="suffix of another format"):
        write_uai(FactorModel.from_factors([2], [], []), tmp_path / name)
    assert (tmp_path / name).read_text() == "precious"
