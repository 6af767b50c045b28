import json
import math
from pathlib import Path

import pandas as pd
import pytest
from pgmpy.readwrite import BIFWriter, NETWriter, XDSLWriter, XMLBIFWriter

from pgmgnn import Checkpoint, write_uai
from pgmgnn.cli.options import EngineName
from pgmgnn.engines.named import ENGINES, Engine
from tests.builders import bundled_path, grid, sprinkler
from tests.formats.samples import XMLBIF


@pytest.fixture(autouse=True)
def files(run):
    Path("m.uai").write_text("BAYES 2 2 2 2 1 0 2 0 1 2 0.2 0.8 4 0.9 0.1 0.3 0.7")
    Path("m.evid").write_text("1 1 0")


@pytest.mark.parametrize(
    ("task", "expected"),
    [("MAR", [2, 2, 18 / 42, 24 / 42, 2, 1, 0]), ("MAP", [2, 1, 0]), ("PR", [math.log10(0.42)])],
)
@pytest.mark.parametrize("engine", ["auto", "gnn", "bp"])
def test_uai_result_files(run, task, expected, engine):
    run(
        "solve",
        "m.uai",
        "--evidence",
        "m.evid",
        "--task",
        task,
        "--engine",
        engine,
        "--output",
        f"o.{task}",
    )
    head, *numbers = Path(f"o.{task}").read_text().split()
    assert head == task
    assert [float(number) for number in numbers] == pytest.approx(expected)


def test_tables(run):
    assert "0.58" in run("solve", "m.uai")
    run("solve", "m.uai", "--output", "o.csv")
    assert pd.read_csv("o.csv")["probability"].tolist() == pytest.approx([0.2, 0.8, 0.42, 0.58])
    run("solve", "m.uai", "--task", "map", "--output", "o.json")
    assert json.loads(Path("o.json").read_text())["state"] == {"0": 1, "1": 1}


def test_errors_are_on_the_terminal_and_in_json_but_in_a_csv_only_if_asked_for(run):
    assert run("solve", "m.uai").split()[:4] == ["variable", "state", "probability", "error"]
    assert run("solve", "m.uai", "--task", "PR").split()[:2] == ["log_z", "error"]
    for engine, error, z_error in [("exact", {"0": 0, "1": 0}, 0), ("bp", None, None)]:
        run("solve", "m.uai", "--engine", engine, "--output", "o.json")
        answer = json.loads(Path("o.json").read_text())
        assert (answer["error"], answer["log_z_error"]) == (error, z_error)
    for task, header in [("MAR", "variable,state,probability"), ("PR", "log_z")]:
        for flags, more in [([], ""), (["--error"], ",error")]:
            run("solve", "m.uai", "--task", task, *flags, "--output", "o.csv")
            assert Path("o.csv").read_text().startswith(f"{header}{more}\n")


def test_the_time_limit_seed_and_max_error_reach_the_engine(run, monkeypatch):
    calls, marginals = [], Engine.marginals

    def spy(engine, evidence, **options):
        calls.append(options)
        return marginals(engine, evidence, **options)

    monkeypatch.setattr(Engine, "marginals", spy)
    assert "0.58" in run("solve", "m.uai", "--time-limit", 30, "--seed", 7, "--max-error", 0.1)
    assert calls == [{"time_limit": 30, "seed": 7, "max_error": 0.1}]


def test_the_engines_options_are_flags(run):
    assert set(EngineName) == set(ENGINES)
    assert "The most sweeps over all the factors" in " ".join(run("solve", "--help").split())
    write_uai(grid(8), "grid.uai")

    def converged(*flags):
        run("solve", "grid.uai", "--engine", "trw", *flags, "--output", "o.json")
        return json.loads(Path("o.json").read_text())["converged"]

    assert converged("--tolerance", 1e-3)
    assert not converged("--tolerance", 1e-3, "--max-iterations", 2)
    refusal = run("solve", "m.uai", "--damping", 0.1, status=1)
    assert "--damping needs --engine bp or --engine trw" in refusal
    assert "memory_limit" in run("solve", "m.uai", "--memory-limit", 0, status=1)


def test_options_that_need_a_torch_module_are_no_flags(run):
    shown = run("solve", "--help")
    assert "--checkpoint" in shown
    assert "--network" not in shown
    assert "--mapping" not in shown


def test_a_picture_of_the_marginals(run):
    def drawn(*flags):
        run("solve", bundled_path("alarm"), "--observe", "BP=LOW", *flags, "--output", "o.svg")
        return Path("o.svg").read_text()

    near_history = drawn("--query", "HISTORY")
    assert "LVFAILURE" in near_history
    assert "MINVOLSET" not in near_history
    assert "MINVOLSET" in drawn("--query", "MINVOLSET")
    assert "must end in .MAP" in run("solve", "m.uai", "--top", 2, "--output", "o.png", status=1)


def test_a_tiny_model_with_no_memory_for_elimination_is_still_answered(run):
    write_uai(grid(5), "grid.uai")
    assert "probability" in run("solve", "grid.uai", "--memory-limit", 1)


def test_the_top_states(run):
    """The four states have probabilities 0.18, 0.02, 0.24 and 0.56."""
    assert run("solve", "m.uai", "--top", 2).split()[:9] == [*["variable", "#1", "#2"], *"011110"]
    run("solve", "m.uai", "--top", 3, "--output", "o.MAP")
    assert Path("o.MAP").read_text() == "MAP\n2 0 0\n-BEGIN-\n2 1 0\n-BEGIN-\n2 1 1\n"
    run("solve", "m.uai", "--top", 9, "--evidence", "m.evid", "--output", "o.json")
    top = json.loads(Path("o.json").read_text())["top"]
    assert [one["state"] for one in top] == [{"0": 1, "1": 0}, {"0": 0, "1": 0}]
    assert [math.exp(one["log_score"]) for one in top] == pytest.approx([0.24, 0.18])
    run("solve", "m.uai", "--top", 2, "--output", "o.csv")
    table = pd.read_csv("o.csv")
    assert table.pop("log_score").map(math.exp).tolist() == pytest.approx([0.56, 0.56, 0.24, 0.24])
    assert table.to_dict("list") == {
        "rank": [1, 1, 2, 2],
        "exact": [True] * 4,
        "variable": [0, 1, 0, 1],
        "state": [1, 1, 1, 0],
    }


def test_marginal_map(run):
    """Alone, variable 1 is likeliest at 1, although the likeliest state of both has it at 0."""
    Path("m.uai").write_text("MARKOV 2 2 2 1 2 0 1 4 4 3 0 3")
    assert "needs --query" in run("solve", "m.uai", "--task", "MMAP", status=1)
    Path("m.uai.query").write_text("1 1")
    Path("both.query").write_text("2 1 0")
    for flags, expected in [
        ([], "1 1 1"),
        (["--query", "1"], "1 1 1"),
        (["--query", "both.query"], "2 1 0 0 0"),
        (["--query", "0", "--query", "m.uai.query"], "2 0 0 1 0"),
    ]:
        run("solve", "m.uai", *flags, "--output", "o.MMAP")
        assert Path("o.MMAP").read_text() == f"MMAP\n{expected}\n"
    run("solve", "m.uai", "--query", "1", "--output", "o.json")
    answer = json.loads(Path("o.json").read_text())
    assert (answer["state"], answer["log_score"]) == ({"1": 1}, pytest.approx(math.log(6)))
    Path("far.query").write_text("1 5")
    assert "far.query: there is no variable 5" in run(
        "solve", "m.uai", "--query", "far.query", status=1
    )


@pytest.mark.parametrize(
    ("writer", "name"),
    [
        (BIFWriter, "s.BIF"),
        (XMLBIFWriter, "s.xmlbif"),
        (NETWriter, "s.net"),
        (XDSLWriter, "s.xdsl"),
    ],
)
def test_pgmpys_formats(run, writer, name):
    writer(sprinkler()).write(name)
    run("solve", name, "--observe", "Wet = YES", "--output", "o.json")
    assert json.loads(Path("o.json").read_text())["marginals"]["rain"]["yes"] == pytest.approx(
        0.1714 / 0.3874
    )
    Path(name).write_text(Path(name).read_text()[:200])
    assert name in run("solve", name, status=1)


def test_an_observed_variable_and_its_state_may_hold_an_equals_sign(run):
    Path("m.xml").write_text(XMLBIF.replace("Soil", "Rain=0").replace("clay", ">=7"))
    run("solve", "m.xml", "--observe", "Rain=0=>=7", "--observe", "Rain=wet", "--output", "o.json")
    assert json.loads(Path("o.json").read_text())["log_z"] == pytest.approx(math.log(0.3 * 0.3))


def test_a_gzipped_network(run):
    assert "-2.20" in run("solve", bundled_path("asia"), "--observe", "xray=yes", "--task", "PR")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.uai"], "absent.uai: No such file"),
        (["m.evid"], "must end in one of"),
        (["cut.uai"], "cut.uai: line 1: the file ends"),
        (["m.uai", "--evidence", "far.evid"], "there is no variable 5"),
        (["m.uai", "--evidence", "m.uai"], "m.uai: "),
        (["m.uai", "--observe", "1"], "VAR=STATE"),
        (["m.uai", "--observe", "1=2"], "unknown state '2'"),
        (["m.uai", "--evidence", "m.evid", "--observe", "1=1"], "already observed"),
        (["zero.uai", "--observe", "0=0"], "probability zero"),
        (["m.uai", "--engine", "gnn", "--checkpoint", "m.uai"], "cannot load checkpoint"),
        (["m.uai", "--engine", "bp", "--checkpoint", "general"], "--checkpoint needs"),
        (["m.uai", "--engine", "mplp"], "use --engine gnn\n"),
        (["m.uai", "--task", "MAP"], "must end in .MAP"),
        (["m.uai", "--task", "PR", "--max-error", "0.1"], "--max-error needs --task MAR"),
        (["m.uai", "--top", "2"], "--top needs --task MAP"),
        (["m.uai", "--query", "0"], "--query needs --task MMAP"),
        (["m.uai", "--time-limit", "-1"], "number of seconds"),
        (["m.uai", "--engine", "bp", "--time-limit", "1"], "cannot use a --time-limit or a --seed"),
        (["m.uai", "--engine", "bp", "--error"], "no estimate of its error"),
        (["wide.uai", "--engine", "exact"], "of memory"),
    ],
)
def test_a_fault_gets_one_line_and_leaves_the_output_alone(run, arguments, message):
    Path("cut.uai").write_text("MARKOV 1 2 1 1 0 2 1")
    Path("zero.uai").write_text("MARKOV 1 2 1 1 0 2 0 1")
    Path("far.evid").write_text("1 5 0")
    write_uai(grid(35 if "wide.uai" in arguments else 2), "wide.uai")
    Path("o.MAR").write_text("earlier")
    before = sorted(Path().iterdir())
    assert message in run("solve", *arguments, "--output", "o.MAR", status=1)
    assert Path("o.MAR").read_text() == "earlier"
    assert sorted(Path().iterdir()) == before


def test_compare(run):
    write_uai(grid(14), "grid.uai")
    run("compare", "m.uai", "grid.uai", "--output", "o.csv")
    errors = pd.read_csv("o.csv").set_index(["model", "engine"])["error"]
    assert errors["m.uai"].tolist() == pytest.approx([0] * 4, abs=1e-6)
    assert 0 < errors["grid.uai", "gnn"] < errors["grid.uai", "bp"]
    run("compare", "m.uai", "--engine", "bp", "--output", "o.png")
    assert Path("o.png").read_bytes().startswith(b"\x89PNG")


def test_train_on_a_folder(run):
    Path("mine").mkdir()
    assert "holds no file" in run("train", "mine", status=1)
    assert "did you mean 'general'" in run("train", "generl", status=1)
    write_uai(grid(4), "mine/a.uai")
    Path("mine/a.uai.evid").write_text("1 0 1")
    assert "held-back" in run("train", "mine", "--task", "map", "--time-limit", 1)
    assert Checkpoint.load("mine.safetensors").architecture == "annealed-map"
