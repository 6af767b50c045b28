from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pgmpy.inference import CausalInference

from pgmgnn import AutoInference, ExactInference, FactorModel, ImpossibleEvidenceError, NoisyOr
from tests.builders import bundled, directed, grid
from tests.oracles import enumerate_weights, marginal
from tests.strategies import networks

CONTRADICTION = {"lung": "yes", "either": "no"}


def test_an_intervention_that_the_parents_rule_out_needs_do():
    asia = bundled("asia")
    inference = AutoInference(asia)
    with pytest.raises(ImpossibleEvidenceError, match="do="):
        CausalInference(asia).query(
            ["dysp"], {"either": "no"}, inference_algo=inference, show_progress=False
        )
    assert inference.query(["dysp"], do={"either": "no"}).values == pytest.approx([0.415, 0.585])


def test_an_intervention_that_the_parents_allow():
    asia = bundled("asia")
    inference = AutoInference(asia)
    effect = CausalInference(asia).query(
        ["dysp"], {"bronc": "yes"}, inference_algo=inference, show_progress=False
    )
    either = 1 - 0.945 * 0.9896
    assert effect.values[0] == pytest.approx(0.9 * either + 0.8 * (1 - either))
    assert inference.query(["dysp"], do={"bronc": "yes"}).values == pytest.approx(effect.values)


def test_impossible_evidence_is_still_refused():
    asia = bundled("asia")
    inference = ExactInference(asia)
    with pytest.raises(ImpossibleEvidenceError):
        inference(asia).query(["dysp"], CONTRADICTION, show_progress=False)
    for do in {}, {"smoke": "yes"}, {"bronc": "yes"}:
        with pytest.raises(ImpossibleEvidenceError):
            CausalInference(asia).query(["dysp"], do, CONTRADICTION, inference_algo=inference)


@settings(max_examples=40)
@given(networks(), st.data())
def test_do_equals_enumeration_of_the_cut_network(case, data):
    values = {v: st.integers(0, size - 1) for v, size in enumerate(case.cardinalities)}
    do = data.draw(st.fixed_dictionaries({}, optional=values).filter(bool))
    evidence = {v: value for v, value in case.evidence.items() if v not in do}
    tables = [
        np.ones_like(table) if scope[-1] in do else table
        for scope, table in zip(case.scopes, case.tables, strict=True)
    ]
    weights = enumerate_weights(case._replace(tables=tables, evidence=evidence | do))
    inference = AutoInference(directed(case.model()))
    if not weights.any():
        with pytest.raises(ImpossibleEvidenceError):
            inference.marginals(evidence, do=do)
        return
    result = inference.marginals(evidence, do=do)
    assert result.log_z == pytest.approx(np.log(weights.sum()), abs=1e-9)
    for variable in result:
        assert result[variable] == pytest.approx(marginal(weights, variable))
    best = inference.mpe(evidence, do=do)
    assert best.log_score == pytest.approx(np.log(weights.max()))
    free = [v for v in result if v not in evidence | do]
    assert list(inference.map_query(evidence=evidence, do=do)) == free
    assert weights[tuple(inference.sample(30, evidence, do=do).to_numpy().T)].all()
    if free:
        joint = inference.query(free[:2], evidence, do=do)
        assert joint.values == pytest.approx(marginal(weights, *free[:2]))


def test_do_on_a_wide_noisy_or_leaves_its_parents_alone():
    tables = [*[np.log([0.6, 0.4])] * 14, NoisyOr([0.5] * 14)]
    model = FactorModel.from_factors([2] * 15, [*([v] for v in range(14)), range(15)], tables)
    hidden = np.arange(15, model.factors.num_variables)
    inference = ExactInference(replace(model, child=np.r_[np.arange(15), hidden]))
    assert inference.marginals(do={14: 1})[0] == pytest.approx([0.6, 0.4])
    assert inference.mpe(do={14: 1}).log_score == pytest.approx(14 * np.log(0.6))


def test_a_bad_do_is_named():
    with pytest.raises(ValueError, match="do needs a Bayesian network"):
        ExactInference(grid(2)).marginals(do={0: 1})
    inference = ExactInference(bundled("asia"))
    with pytest.raises(ValueError, match="'smoke' different states"):
        inference.marginals({"smoke": "no"}, do={"smoke": "yes"})
    with pytest.raises(TypeError, match="do must be a dict"):
        inference.marginals(do=["smoke"])
