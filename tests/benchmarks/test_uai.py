"""Against the published answers of the UAI 2014 competition, where those are at hand."""

import shutil

import numpy as np
import pytest

from benchmarks import marginals, suites
from benchmarks.modes import measures
from pgmgnn import ExactInference, GNNInference, TooLargeError
from pgmgnn.engines.results import mean_hellinger


@pytest.fixture(scope="module")
def problems(uai_folder):
    return list(suites.uai(uai_folder / "mar"))


def test_exact_answers_match_the_published_ones(problems):
    """The models that take a moment; `benchmarks.marginals` runs the rest."""
    solved = 0
    for problem in problems:
        if problem.family == "linkage":
            continue
        try:
            result = ExactInference(problem.model, memory_limit=2**26).marginals(problem.evidence)
        except TooLargeError:
            continue
        solved += 1
        for variable, published in problem.marginals.items():
            assert result[variable] == pytest.approx(published, abs=1e-5)
        assert result.log_z == pytest.approx(problem.log_z, rel=1e-5)  # six digits are published
    assert solved >= 15


def test_the_network_answers_one_model_of_each_family(problems):
    errors = []
    for problem in {problem.family: problem for problem in problems}.values():
        result = GNNInference(problem.model).marginals(problem.evidence)
        assert [p.sum() for p in result.values()] == pytest.approx([1] * len(result))
        errors.append(mean_hellinger(result, problem.marginals, problem.evidence))
    assert np.mean(errors) < 0.015


def test_the_benchmarks_run(uai_folder, tmp_path, capsys):
    for path in (uai_folder / "mar").glob("Pedigree_13.*"):
        shutil.copy(path, tmp_path)
    marginals.main([str(tmp_path), "--engines", "exact", "bp"])
    assert "| Pedigree | 0.0000 | 0.0" in capsys.readouterr().out

    rows = measures.on_files([tmp_path / "Pedigree_13.uai"], measures.FIXED)
    scores = {row["method"]: row["score"] for row in rows}
    assert scores["`VMPNNInference`, no limit"] >= scores["network, unpolished"] > -np.inf
