"""The commands and flags of release 0.1.0, and the files that they write.

A JSON object may gain keys. The columns of a CSV file may not change.
"""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pgmpy import readwrite

import pgmgnn
from pgmgnn import Checkpoint, ExactInference, GNNInference, ising_model, read_uai, write_uai
from pgmgnn.cli import main
from tests.release.models import STORED, garden

WET = "garden.xml --observe grass=wet"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in a folder of small files, and gives what it printed."""
    monkeypatch.chdir(tmp_path)
    readwrite.XMLBIFWriter(garden()).write("garden.xml")
    Path("garden.uai").write_text("BAYES 2 2 2 2 1 0 2 0 1  2 0.8 0.2  4 0.85 0.15 0.1 0.9")
    Path("garden.uai.evid").write_text("1 1 1")
    Path("rows.csv").write_text("grass\nwet\ndry\n")
    write_uai(ising_model("wheel", 6, seed=0), "wheel.uai")

    def run(words, *more, status=0):
        with pytest.raises(SystemExit) as exit_info:
            main([*words.split(), *map(str, more)])
        printed = capsys.readouterr()
        assert (exit_info.value.code or 0) == status, printed.err
        return printed.err if status else printed.out

    return run


def columns(path):
    """As a list, so that their order counts."""
    return list(pd.read_csv(path).to_dict("list").items())


def read_json(path):
    return json.loads(Path(path).read_text())


def read_result(path):
    task, numbers = Path(path).read_text().splitlines()
    return task, [float(number) for number in numbers.split()]


def test_help(run):
    printed = run("--help")
    for command in ("solve", "predict", "compare", "train"):
        assert command in printed
        assert "--output" in run(f"{command} --help")


def test_a_fault_is_one_line_and_status_1(run):
    (line,) = run("solve garden.xml --observe snow=yes --output out.csv", status=1).splitlines()
    assert line.startswith("error: ")
    assert not Path("out.csv").exists()


def test_solve_for_marginals(run):
    assert ["rain", "yes", "0.6"] in [line.split()[:3] for line in run(f"solve {WET}").splitlines()]
    for suffix in ("MAR", "csv", "json"):
        run(f"solve garden.xml --task MAR --output out.{suffix}")
    answer = read_json("out.json")
    assert (answer["method"], answer["exact"], answer["converged"]) == ("exact", True, True)
    assert answer["log_z"] == pytest.approx(0, abs=1e-12)
    assert answer["marginals"] == {
        "rain": pytest.approx({"no": 0.8, "yes": 0.2}),
        "grass": pytest.approx({"dry": 0.7, "wet": 0.3}),
    }
    assert read_result("out.MAR") == ("MAR", pytest.approx([2, 2, 0.7, 0.3, 2, 0.8, 0.2]))
    assert columns("out.csv") == [
        ("variable", ["grass", "grass", "rain", "rain"]),
        ("state", ["dry", "wet", "no", "yes"]),
        ("probability", pytest.approx([0.7, 0.3, 0.8, 0.2])),
    ]


def test_solve_for_the_likeliest_state(run):
    assert ["rain", "yes"] in [line.split() for line in run(f"solve {WET} --task map").splitlines()]
    for suffix in ("csv", "json"):
        run(f"solve {WET} --task MAP --time-limit 0.05 --output out.{suffix}")
    answer = read_json("out.json")
    assert (answer["method"], answer["exact"], answer["converged"]) == ("exact", True, True)
    assert [answer["log_score"], answer["upper_bound"]] == pytest.approx(np.log([0.18, 0.18]))
    assert answer["state"] == {"rain": "yes", "grass": "wet"}
    assert columns("out.csv") == [("variable", ["grass", "rain"]), ("state", ["wet", "yes"])]

    run("solve garden.uai --observe 0=1 --observe 1=0 --output out.MAP")
    assert Path("out.MAP").read_text() == "MAP\n2 1 0\n"


def test_solve_for_z(run):
    for suffix in ("PR", "csv", "json"):
        run(f"solve garden.uai --evidence garden.uai.evid --task PR --output out.{suffix}")
    assert read_result("out.PR") == ("PR", pytest.approx([np.log10(0.3)]))
    assert columns("out.csv") == [("log_z", pytest.approx([np.log(0.3)]))]
    answer = read_json("out.json")
    assert (answer["method"], answer["exact"], answer["converged"]) == ("exact", True, True)
    assert answer["log_z"] == pytest.approx(np.log(0.3))


@pytest.mark.parametrize(
    ("engine", "name"),
    [
        ("auto", "AutoInference"),
        ("gnn", "GNNInference"),
        ("vmpnn", "VMPNNInference"),
        ("bp", "LoopyBPInference"),
        ("trw", "TRWInference"),
        ("mplp", "MPLPInference"),
        ("EXACT", "ExactInference"),
    ],
)
def test_solve_with_each_engine(run, engine, name):
    run(f"solve wheel.uai --task MAP --engine {engine} --output out.json")
    answer = read_json("out.json")
    model = read_uai("wheel.uai")
    best = ExactInference(model).mpe()
    assert answer["state"] == {str(variable): state for variable, state in best.items()}
    assert answer["method"] == getattr(pgmgnn, name)(model).mpe().method


def test_each_command_takes_a_checkpoint(run):
    model, name = read_uai("wheel.uai"), "ising-message-gru"
    expected = GNNInference(model, checkpoint=name).marginals({0: 1})[1][0]
    options = f"--engine gnn --checkpoint {name}"

    run(f"solve wheel.uai --observe 0=1 {options} --output out.json")
    answer = read_json("out.json")
    assert (answer["log_z"], answer["marginals"]["1"]["0"]) == (None, pytest.approx(expected))

    Path("rows.csv").write_text("0\n1\n")
    run(f"predict wheel.uai rows.csv --probabilities {options} --output out.json")
    assert read_json("out.json")[0]["1_0"] == pytest.approx(expected)

    run(f"compare wheel.uai {options} --output out.csv")
    assert pd.read_csv("out.csv")["log_z"].isna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("suffix", "writer"),
    [("bif", "BIF"), ("xmlbif", "XMLBIF"), ("xml.gz", "XMLBIF"), ("net", "NET"), ("xdsl", "XDSL")],
)
def test_each_format_of_model(run, suffix, writer):
    getattr(readwrite, f"{writer}Writer")(garden()).write("written")
    content = Path("written").read_bytes()
    Path(f"model.{suffix}").write_bytes(gzip.compress(content) if ".gz" in suffix else content)
    run(f"solve model.{suffix} --observe grass=wet --output out.json")
    assert read_json("out.json")["marginals"]["rain"] == pytest.approx({"no": 0.4, "yes": 0.6})


def test_predict_states(run):
    printed = run("predict garden.xml rows.csv")
    assert printed.split() == ["grass", "rain", "wet", "yes", "dry", "no"]
    for suffix in ("csv", "json"):
        run(f"predict garden.xml rows.csv --engine bp --output out.{suffix}")
    assert Path("out.csv").read_text() == "grass,rain\nwet,yes\ndry,no\n"
    rows = [(row["grass"], row["rain"]) for row in read_json("out.json")]
    assert rows == [("wet", "yes"), ("dry", "no")]


def test_predict_probabilities(run):
    for suffix in ("csv", "json"):
        run(f"predict garden.xml rows.csv --probabilities --output out.{suffix}")
    expected = [
        ("rain_no", pytest.approx([0.4, 68 / 70])),
        ("rain_yes", pytest.approx([0.6, 2 / 70])),
    ]
    assert columns("out.csv") == expected
    for name, values in expected:
        assert [row[name] for row in read_json("out.json")] == values


def test_compare_as_a_table(run):
    printed = run("compare garden.uai wheel.uai --evidence garden.uai.evid --output out.csv")
    table = pd.read_csv("out.csv")
    assert list(table) == ["model", "engine", "error", "log_z", "seconds", "note"]
    assert table["model"].tolist() == ["garden.uai"] * 4 + ["wheel.uai"] * 4
    assert table["engine"].tolist() == ["exact", "gnn", "bp", "trw"] * 2
    assert table["log_z"][:4].tolist() == pytest.approx([np.log(0.3)] * 4)
    assert table["error"][:5].tolist() == pytest.approx([0] * 5, abs=1e-6)
    assert 0 < table["error"][7] < 1
    assert (table["seconds"] > 0).all()
    assert set(table) <= set(printed.split())

    run(f"compare {WET} --engine trw --engine bp --output out.csv")
    table = pd.read_csv("out.csv")
    assert table["engine"].tolist() == ["exact", "trw", "bp"]
    assert table["log_z"].tolist() == pytest.approx([np.log(0.3)] * 3)


@pytest.mark.parametrize(("suffix", "mark"), [("png", b"PNG"), ("svg", b"<svg"), ("pdf", b"%PDF")])
def test_compare_as_a_figure(run, suffix, mark):
    run(f"compare garden.uai --engine bp --output out.{suffix}")
    assert mark in Path(f"out.{suffix}").read_bytes()[:500]


def test_train_a_recipe(run):
    printed = run("train ising-vmpnn --scale 0.002 --seed 3 --device cpu --jobs 1")
    assert "wrote ising-vmpnn.safetensors" in printed
    trained = Checkpoint.load("ising-vmpnn.safetensors")
    assert (trained.architecture, trained.seed, trained.recipe["steps"]) == ("vmpnn", 3, 3)
    assert any(Path("runs").iterdir())


@pytest.mark.parametrize(("task", "engine"), [("marginals", "gnn"), ("map", "vmpnn")])
def test_train_on_a_folder(run, task, engine):
    Path("mine").mkdir()
    for seed in range(6):
        write_uai(ising_model("complete", 6, seed), f"mine/{seed}.uai")
    Path("mine/0.uai.evid").write_text("1 0 1")
    options = f"--task {task} --time-limit 0.5 --runs kept --output tuned.safetensors"
    run(f"train mine {options} --init", STORED[task])
    assert any(Path("kept").iterdir())

    run(f"solve wheel.uai --engine {engine} --checkpoint tuned.safetensors --output tuned.MAP")
    run("solve wheel.uai --output exact.MAP")
    assert read_result("tuned.MAP") == read_result("exact.MAP")
