"""Learning a model's tables. Times are CPU seconds.

python -m benchmarks.learning [alarm] [baum_welch] [glass]
"""

import sys
import time
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from pgmpy.parameter_estimator import DiscreteEM

import pgmgnn
from benchmarks.scenes import grid_edges
from benchmarks.streams import hidden_markov_model
from benchmarks.structured import Row
from benchmarks.suites import bundled_path
from pgmgnn import ExactInference, FactorModel, GNNInference, LoopyBPInference
from pgmgnn.learning.pseudo import pseudo_optimum
from pgmgnn.learning.unknowns import Unknowns
from pgmgnn.model.rows import Rows
from pgmgnn.runtime.budget import FIXED_WORK
from pgmgnn.training.generators.fields import spin_model

learn = partial(pgmgnn.learn_parameters, show_progress=False)


def timed(work, *arguments, **options):
    began = time.process_time()
    result = work(*arguments, **options)
    return result, time.process_time() - began


def with_gaps(frame: pd.DataFrame, share: float) -> pd.DataFrame:
    return frame.mask(np.random.default_rng(0).random(frame.shape) < share)


def blank(size: int, edges: np.ndarray) -> FactorModel:
    return spin_model(np.zeros(size), edges, np.zeros(len(edges)))


def warm_up() -> None:
    """The first call in a process also loads the kernels, which no row should be charged for."""
    network = hidden_markov_model(2, 2)
    frame = with_gaps(ExactInference(FactorModel.from_pgmpy(network, steps=3)).sample(50), 0.3)
    learn(network, frame)
    learn(FactorModel.from_pgmpy(network, steps=3), frame)


def alarm() -> Iterator[Row]:
    truth = pgmgnn.read_model(bundled_path("alarm"))
    hidden = ["LVFAILURE", "INTUBATION", "HYPOVOLEMIA"]
    frame = ExactInference(truth).sample(5000).drop(columns=hidden)
    start = truth.to_pgmpy(directed=True)
    random = np.random.default_rng(0)
    for cpd in start.cpds:
        table = random.dirichlet(np.full(cpd.variable_card, 5.0), cpd.values.shape[1:])
        cpd.values = np.moveaxis(table, -1, 0)
    start.latents = set(hidden)

    def likelihood(network):
        return f"log-likelihood {ExactInference(network).log_likelihood(frame).mean():.4f} a row"

    learned, spent = timed(learn, start, frame)
    yield "EM on alarm, 5,000 rows, three hidden variables", f"{likelihood(learned)}, {spent:.2f} s"
    yield "the network that made the rows", likelihood(truth)
    estimator = DiscreteEM(
        state_names={name: list(truth.states(name)) for name in frame},
        latent_card={name: len(truth.states(name)) for name in hidden},
        max_iter=1,
        seed=0,
        show_progress=False,
    )
    yield "one step of pgmpy's `DiscreteEM`", f"{timed(estimator.fit, start, frame)[1]:.0f} s"


def baum_welch() -> Iterator[Row]:
    """Both start from the same tables. hmmlearn has its default tolerance, and steps enough."""
    from hmmlearn.hmm import CategoricalHMM

    def as_hmmlearn(network, **options):
        first, move, emit = (cpd.values.T.copy() for cpd in network.cpds)
        model = CategoricalHMM(len(first), n_features=emit.shape[1], init_params="", **options)
        model.startprob_ = first
        model.transmat_ = move
        model.emissionprob_ = emit
        return model

    for states, symbols, count, longest in (3, 5, 200, 100), (8, 12, 10, 2000):
        truth = FactorModel.from_pgmpy(hidden_markov_model(states, symbols), steps=longest)
        frame = ExactInference(truth).sample(count)[[("y", step) for step in range(longest)]]
        lengths = np.random.default_rng(0).integers(longest // 5, longest + 1, count)
        is_within = np.arange(longest) < lengths[:, None]
        series = frame.to_numpy()[is_within][:, None]
        start = hidden_markov_model(states, symbols, seed=1)
        work = f"{states} hidden states, {count} runs of {lengths.sum():,} steps in all"

        learned, spent = timed(learn, start, frame.where(is_within))
        yield (
            work,
            f"log-likelihood {as_hmmlearn(learned).score(series, lengths):.2f}, {spent:.2f} s",
        )
        for form in "log", "scaling":
            model = as_hmmlearn(start, n_iter=2000, implementation=form)
            spent = timed(model.fit, series, lengths)[1]
            yield f"hmmlearn, `{form}`", f"{model.score(series, lengths):.2f}, {spent:.2f} s"


def glass() -> Iterator[Row]:
    random = np.random.default_rng(0)
    edges = grid_edges(30, 30)
    couplings = random.uniform(-1, 1, len(edges))
    truth = spin_model(random.normal(0, 0.1, 900), edges, couplings)
    frame = GNNInference(truth).sample(5000)
    start = blank(900, edges)

    def row(name, factors, spent):
        tables = np.array([table.ravel() for scope, table in factors.tables() if len(scope) == 2])
        miss = np.sqrt(np.mean((tables @ [1, -1, -1, 1] / 4 - couplings) ** 2))
        return f"30x30 glass, 5,000 rows, {name}", f"couplings off by {miss:.4f}, {spent:.1f} s"

    unknowns = Unknowns.of(start, [], np.zeros(start.num_factors, bool))
    rows = Rows.of(np.arange(900), frame.to_numpy())
    vector, spent = timed(pseudo_optimum, unknowns, rows, 0.0, FIXED_WORK)
    yield row("the pseudo-likelihood alone", unknowns.written(vector), spent)
    brief = partial(LoopyBPInference, max_iterations=200, tolerance=1e-5)
    for name, options in [
        ("`time_limit=5`", {"time_limit": 5}),
        ("no limit", {}),
        ("loopy BP, no limit", {"engine": brief}),
    ]:
        learned, spent = timed(learn, start, frame, **options)
        yield row(name, learned.factors, spent)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    warm_up()
    for name in sys.argv[1:] or ["alarm", "baum_welch", "glass"]:
        for row in globals()[name]():
            print("|", " | ".join(row), "|", flush=True)
