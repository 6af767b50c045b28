"""What holds for every format."""

import bz2
import gzip
import json
import lzma
import os
import re
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgmgnn import InvalidModelError, TooLargeError, read_model
from tests.formats.samples import JOINT, NETWORKS, SAMPLES, STATES, joint, names


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_each_format_gives_the_same_network(saved, name, start, newline):
    text = start + SAMPLES[name].replace("\n", newline).replace("ISO-8859-1", "UTF-8")
    model = read_model(saved(text, name))
    assert joint(model) == pytest.approx(JOINT)
    if name in NETWORKS:
        assert list(names(model).items()) == list(STATES.items())
        assert model.child.tolist() == [0, 1, 2]


@pytest.mark.parametrize(("archive", "suffix"), [(gzip, ".gz"), (lzma, ".XZ"), (bz2, ".bz2")])
@pytest.mark.parametrize("name", ["garden.bif", "garden.xdsl", "garden.uai"])
def test_archives(saved, monkeypatch, archive, suffix, name):
    packed, name = archive.compress(SAMPLES[name].encode()), name.upper() + suffix
    assert joint(read_model(saved(packed, name))) == pytest.approx(JOINT)
    for damaged in (packed[:-9], b"plain text, and long enough for a header"):
        with pytest.raises(
            InvalidModelError, match=rf"{name}: the file is not a whole \w+ archive"
        ):
            read_model(saved(damaged, name))
    monkeypatch.setattr("pgmgnn.formats.text.MAX_FILE_BYTES", 100)
    with pytest.raises(TooLargeError, match="over the limit"):
        read_model(saved(packed, name))


@pytest.mark.parametrize(
    ("sample", "name"),
    [
        ("garden.xmlbif", "weka.bif"),
        ("garden.xmlbif", "agrum.bifxml"),
        ("garden.xdsl", "genie.xml"),
        ("garden.net", "old.hugin"),
        ("garden.dne", "old.dnet"),
        ("garden.net", "class.oobn"),
    ],
)
def test_other_suffixes(saved, sample, name):
    assert names(read_model(saved(SAMPLES[sample], name))) == STATES


def test_another_encoding_matters_only_in_a_name(saved):
    text = SAMPLES["garden.net"].replace("made up", "inventé")
    assert names(read_model(saved(text.encode("latin-1"), "m.net"))) == STATES
    with pytest.raises(InvalidModelError, match="line 6: a name is not UTF-8"):
        read_model(saved(text.replace("dry", "séché").encode("latin-1"), "m.net"))
    declared = SAMPLES["garden.xdsl"].replace("dry", "séché").encode("latin-1")
    assert read_model(saved(declared, "m.xdsl")).states("Rain") == ("séché", "wet")


FAULTS = {
    "garden.bif": [
        ("(wet, loam)", "(wet, lome)", "line 17: .*state 'lome'; did you mean 'loam'"),
        ("(wet, loam)", "(loam)", "line 17: 'Crop' has 2 parents"),
        ("(wet, loam)", "(wet, sand)", "line 17: .*two different rows for Rain=wet, Soil=sand"),
        ("default 0.6, 0.4;", "", "line 13: .*'Crop' has no row for Rain=dry, Soil=loam"),
        ("0.1, 0.9;", "0.1, 0.8;", "line 13: .*sums to 0.9 for Rain=wet, Soil=loam"),
        ("0.1, 0.9;", "-0.1, 1.1;", "line 13: .*holds -0.1 for Rain=wet, Soil=loam"),
        ("0.1, 0.9;", "nan, 1;", "line 13: .*holds nan"),
        ("0.1, 0.9;", "0,1, 0,9;", "line 17: .*a row of 4 numbers, for 2 states"),
        ("0.7, 0.3", "0.7, O.3", "line 11: expected a number, but found 'O.3'"),
        ("Rain, Soil )", "Rain, Sol )", "line 13: unknown node 'Sol'; did you mean 'Soil'"),
        ("Rain, Soil )", "Rain, Rain )", "line 13: .*names 'Rain' twice"),
        ("( Rain ) { table", "( Rain | Crop ) { default", "directed cycle: 'Rain' -> 'Crop' ->"),
        ("probability ( Rain ) { table 0.7, 0.3; }", "", "line 3: node 'Rain' has no table"),
        ("( Soil ) { table .2 5e-1", "( Rain ) { table .7", "line 12: .*already given on line 11"),
        ("variable Crop", "variable Soil", "line 8: node 'Soil' is already declared on line 7"),
        ("loam, clay}", "loam}", "line 12: .*has 3 entries, but needs 2: 'Soil' has 2 states"),
        ("loam, clay}", "loam, sand}", "line 7: node 'Soil' has the state 'sand' twice"),
        ("discrete[3]", "continuous", "line 7: node 'Soil' is of kind 'continuous'"),
        ("default 0.6, 0.4", "property function max", "line 16: .*of kind 'function max'"),
        ("lines */", "lines", "line 8: this comment is never closed"),
        ("1.0;\n}", "1.0;\n", "line 20: expected '}', but the file ends"),
        ("variable Crop", "varible Crop", "line 8: expected .* but found 'varible Crop"),
    ],
    "garden.net": [
        ("discrete node Soil", "continuous node Soil", "line 11: .*'Soil' is of kind 'continuous'"),
        ("discrete node Soil", "decision Soil", "line 11: node 'Soil' is of kind 'decision'"),
        ("node Crop", "utility Crop", "line 12: node 'Crop' is of kind 'utility'"),
        ("node Crop", "instance Crop : Plant ()", "line 12: node 'Crop' is of kind 'instance'"),
        ("data = ( 0.7 0.3 )", "model_data = (Binomial(1, 0.3))", "'Rain' is of kind 'equation'"),
        ("( 0.7 0.3 );", "( 1 1 ); model_data = (1);", "'Rain' is of kind 'equation'"),
        ("data = ( 0.7 0.3 )", "date = ( 0.7 0.3 )", "line 13: .*has no 'data', but has 'date'"),
        ("( 0.7 0.3 )", "( 0 0 )", "line 13: .*sums to 0"),
        ("(poor good )", "(very poor good )", "line 15: .*needs 18: .*'Crop' has 3 states"),
        ("% states", "states", "line 9: this block gives 'states' twice"),
    ],
    "garden.dsc": [
        ("(1, 2)", "(2, 1)", "line 26: .*unknown state '2'"),
        ("default: 0.6, 0.4", "function: max", "line 23: node 'Crop' is of kind 'function max'"),
    ],
    "garden.dne": [
        ("\tkind = NATURE", "kind = DECISION", "line 8: node 'Soil' is of kind 'decision'"),
        ("\tkind = NATURE", "kind = CONSTANT", "line 8: node 'Soil' is of kind 'constant'"),
        ("\tkind = NATURE", "discrete = FALSE", "line 8: node 'Soil' is of kind 'continuous'"),
        ("probs = (0.7, 0.3)", 'equation = "p(Rain) = 0.5"', "'Rain' is of kind 'equation'"),
        ("inputs = (, Ground)", "delays = ((0), (1))", "line 16: .*'Crop' is of kind 'dynamic'"),
        ("probs = (0.7, 0.3)", "functable = (damp)", "line 7: .*'damp', which is none of its"),
        ("(0.7, 0.3)", "(@undef, @undef)", "line 7: expected a number, but found '@undef'"),
        ("Rain (Chance)", "Rain (Luck)", "line 7: node 'Rain' inherits from the unknown 'Luck'"),
    ],
    "garden.xmlbif": [
        ('TYPE="nature"', 'TYPE="utility"', "line 9: node 'Soil' is of kind 'utility'"),
        ("OUTCOME", "VALUE", "XMLBIF 0.2"),
        ("DEFINITION", "PROBABILITY", "XMLBIF 0.2"),
        ("<?xml version", "<?XML VERSION", "XMLBIF 0.2"),
        ("<FOR>Rain</FOR>", "", "line 12: <definition> must hold one <for>, but holds 0"),
        ("</TABLE>", "</TABEL>", "line 8: .*mismatched tag"),
        ("<!ELEMENT", '<!ENTITY x SYSTEM "rain.txt"> <!ELEMENT', "line 2: .*never expanded"),
        ("BIF", "svg", "line 3: .*but found <svg>"),
    ],
    "garden.xdsl": [
        ("</nodes>", '<decision id="Sow" /></nodes>', "line 9: node 'Sow' is of kind 'decision'"),
        ("</nodes>", '<equation id="Sun" /></nodes>', "line 9: node 'Sun' is of kind 'equation'"),
        ("</nodes>", '</nodes><dynamic><cpt id="Rain"/></dynamic>', "'Rain' is of kind 'dynamic'"),
        ("0.9 0 1", "0.9", "line 7: the table of 'Crop' has 10 entries, but needs 12"),
        ("ISO-8859-1", "Klingon", "line 1: unknown encoding"),
    ],
    "garden.uai": [
        ("3 0 1 2", "3 0 1 7", "line 7: factor 2 names variable 7"),
        ("0.9 0 1", "0.9 -1 1", "line 11: factor 2, .*negative"),
        ("0.5", "x", "line 9: expected a number, but found 'x'"),
        ("2 3 2", "2 0 2", "line 3: a cardinality must be a positive whole number"),
    ],
    "garden.fg": [
        ("3 2 2\n", "3 2 4\n", "line 16: variable 3 has 4 states here, but 2 in an earlier"),
        ("11 1\n", "12 1\n", "line 19: factor 2 has no entry 12"),
        ("11 1\n", "10 1\n", "line 19: factor 2 lists entry 10 twice"),
        ("11 1\n", "", "line 17: .* is 11, which is more than the file holds"),
        ("11 1\n", "11 1 0", "line 19: 1 numbers follow"),
    ],
}


@pytest.mark.parametrize(
    ("name", "old", "new", "message"), [(name, *case) for name in FAULTS for case in FAULTS[name]]
)
def test_a_fault_names_the_file_the_line_and_the_cause(saved, name, old, new, message):
    assert old in SAMPLES[name]
    with pytest.raises(InvalidModelError, match=rf"{name}: (?=line \d+: ).*{message}"):
        read_model(saved(SAMPLES[name].replace(old, new), name))


def test_a_few_lines_cannot_ask_for_a_huge_model(saved, monkeypatch):
    parents = [f"p{number}" for number in range(40)]
    nodes = "".join(f"variable {p} {{ type discrete [2] {{ a, b }}; }}" for p in [*parents, "c"])
    files = {
        "m.bif": f"{nodes} probability ( c | {', '.join(parents)} ) {{ default 0.5, 0.5; }}",
        "m.fg": "1  3 0 1 2 9999 9999 9999  1 0 1",
    }
    for name, text in files.items():
        with pytest.raises(TooLargeError, match=r"line 1: .* past the limit of 50,000,000"):
            read_model(saved(text, name))
    monkeypatch.setattr("pgmgnn.formats.network.MAX_NAMED_STATES", 9000)
    with pytest.raises(TooLargeError, match="line 1: a network may name 9,000 states"):
        read_model(saved("bnet n { node a { numstates = 9999; }; };", "m.dne"))


DEBRIS = st.sampled_from(
    [
        *'(){}[];,|="%#<>/*\\ \n\0é',
        *["", "0", "1", "2", "64", "-1", ".5", "1e9", "1e999", "nan", "inf", "9" * 30, "#7", "/*"],
        *["Rain", "Crop", "wet", "table", "default", "node", "levels", "functable", "noisymax"],
    ]
)


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")
@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=120)
@given(edits=st.lists(st.tuples(st.integers(0, 999), st.integers(0, 3), DEBRIS), max_size=3))
def test_any_damage_gives_a_sound_model_or_a_clear_error_in_little_memory(saved, name, edits):
    pieces = re.findall(r"[\w.]+\s*|.\s*", SAMPLES[name])
    for place, length, debris in edits:
        pieces[place % len(pieces) : place % len(pieces) + length] = [f"{debris} "]
    path = saved("".join(pieces), name)
    tracemalloc.start()
    try:
        outcome = read_model(path)
    except (InvalidModelError, TooLargeError) as error:
        outcome = str(error)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 2**23
    if isinstance(outcome, str):
        assert re.search(rf"{name}: (line \d+: |the file declares no|the model has)", outcome)
    else:
        total = joint(outcome).sum()
        assert total == pytest.approx(1, abs=0.04) if name in NETWORKS else not np.isnan(total)


def test_collected_files_give_their_answers():
    """A folder of model files, each beside a .json of its prior marginals."""
    folder = Path(os.environ.get("PGMGNN_FILES", Path(__file__).parents[3] / "shared" / "files"))
    if not (answers := sorted(folder.glob("*.json"))):
        pytest.skip("set PGMGNN_FILES to a folder of model files and their answers")
    for answer in answers:
        (path,) = set(folder.glob(f"{answer.stem}.*")) - {answer}
        with warnings.catch_warnings(action="ignore"):
            model = read_model(path)
        expected = json.loads(answer.read_text())
        assert list(map(str, model.variables)) == list(expected), path
        for variable in model.variables:
            marginal = joint(model, [variable]) / joint(model).sum()
            found = dict(zip(map(str, model.states(variable)), marginal, strict=True))
            assert found == pytest.approx(expected[str(variable)]), path
