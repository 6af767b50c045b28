"""pyAgrum's samplers, which take only Bayesian networks, as rows for `benchmarks.figures`.

pyAgrum must be installed beside pgmgnn for this.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyagrum as gum

from benchmarks import marginals, suites
from pgmgnn import FactorModel
from pgmgnn.engines.results import mean_hellinger

SAMPLERS = ["GibbsSampling", "WeightedSampling", "ImportanceSampling"]


def as_network(model: FactorModel) -> gum.BayesNet:
    """Variables and states go by their positions."""
    network = gum.BayesNet()
    for variable, size in enumerate(model.factors.cardinalities.tolist()):
        network.add(gum.RangeVariable(f"x{variable}", "", 0, size - 1))
    for child, (scope, table) in zip(model.child.tolist(), model.factors.tables(), strict=True):
        names = [f"x{variable}" for variable in scope]
        for parent in [name for name in names if name != f"x{child}"]:
            network.addArc(parent, f"x{child}")
        cpt = network.cpt(child)
        axes = [names.index(name) for name in cpt.names[::-1]]
        cpt.fillWith(np.exp(table).transpose(axes).ravel().tolist())
    return network


def measure(problem: suites.Problem, sampler: str, seconds: float) -> dict[str, object]:
    model = problem.model
    network = as_network(problem.model)
    inference = getattr(gum, sampler)(network)
    position = model.domain.position
    inference.setEvidence(
        {position(v): model.states(v).index(state) for v, state in problem.evidence.items()}
    )
    inference.setEpsilon(0)
    inference.setMinEpsilonRate(0)
    inference.setMaxIter(2**31 - 1)
    inference.setMaxTime(seconds)
    began = time.process_time()
    try:
        inference.makeInference()
        hidden = [variable for variable in model.variables if variable not in problem.evidence]
        found = {v: inference.posterior(position(v)).toarray() for v in hidden}
        error = mean_hellinger(found, problem.marginals, problem.evidence)
    except gum.GumException:
        error = np.nan
    about = {"family": problem.family, "model": problem.name, "engine": f"pyAgrum {sampler}"}
    return about | {"time limit": seconds, "seconds": time.process_time() - began, "error": error}


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.agrum", description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("--samplers", nargs="+", default=SAMPLERS)
    parser.add_argument("--time-limits", nargs="+", type=float, default=[0.3, 5])
    parser.add_argument("--count", type=int, default=2)
    options = parser.parse_args()
    rows = pd.DataFrame(
        measure(problem, sampler, limit)
        for problem in suites.networks(options.count)
        for sampler in options.samplers
        for limit in options.time_limits
    )
    rows.to_json(options.json, orient="records")
    for limit, own in rows.groupby("time limit"):
        print(f"\n{limit} s\n\n{marginals.as_markdown(marginals.by_family(own, 'error'), 4)}")
