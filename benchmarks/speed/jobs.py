"""The timed work. Each job runs in a process of its own, and imports only its own library.

A job prepares its input and returns the function to time. That returns one probability or sum, by
which the two sides are seen to have answered the same question.
"""

import json
import pickle
import resource
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import scenes
from benchmarks.scenes import grid_arrays

STREAMED_SWEEPS = 20


def our_grid(engine, side, states, options):
    import pgmgnn

    build, arrays = getattr(pgmgnn, engine), grid_arrays(side, states)
    return lambda: build(pgmgnn.FactorModel.pairwise(*arrays), **options).marginals()[1][0]


def pgmax_grid(side, states):
    """Building the graph is left out of PGMax's time, and the whole run is compiled once."""
    import jax
    from pgmax import fgraph, fgroup, infer, vgroup

    unary, edges, tables = grid_arrays(side, states)
    variables = vgroup.NDVarArray(num_states=states, shape=(len(unary),))
    graph = fgraph.FactorGraph(variable_groups=variables)
    scopes = [[variables[a], variables[b]] for a, b in edges.tolist()]
    graph.add_factors(fgroup.PairwiseFactorGroup(scopes, log_potential_matrix=tables))
    bp = infer.build_inferer(graph.bp_state, backend="bp")

    @jax.jit
    def marginals(arrays):
        arrays = bp.run(arrays, num_iters=100, damping=0.5, temperature=1.0)
        return infer.get_marginals(bp.get_beliefs(arrays))[variables]

    start = bp.init(evidence_updates={variables: unary})
    return lambda: np.asarray(marginals(start))[1, 0]


def small_grid(engine):
    import pgmgnn

    network = pgmgnn.FactorModel.pairwise(*grid_arrays(10, 2)).to_pgmpy()
    if engine != "pgmpy":
        return lambda: getattr(pgmgnn, engine)(network).marginals()[1][0]
    from pgmpy.inference import VariableElimination

    def each_variable():
        inference = VariableElimination(network)
        tables = [inference.query([v], show_progress=False).values for v in range(100)]
        return tables[1][0] / tables[1].sum()

    return each_variable


def our_exact(path):
    import pgmgnn
    from pgmgnn.model.structure import PLANS

    model, evidence = pgmgnn.read_uai(path), pgmgnn.read_evidence(f"{path}.evid")

    def posteriors():
        PLANS.clear()  # pyAgrum too plans each time
        return sum(p[0] for p in pgmgnn.ExactInference(model).marginals(evidence).values())

    return posteriors


def pyagrum_exact(path):
    import pyagrum as gum

    resource.setrlimit(resource.RLIMIT_AS, (12 * 2**30, 12 * 2**30))
    cardinalities, tables, evidence = pickle.loads(Path(path).read_bytes())
    network = gum.MarkovRandomField()
    for variable, size in enumerate(cardinalities):
        network.add(gum.RangeVariable(f"x{variable}", "", 0, size - 1))
    for scope, table in tables.items():
        factor = network.addFactor([f"x{variable}" for variable in scope])
        factor.fillWith(
            np.transpose(table, [scope.index(int(name[1:])) for name in factor.names[::-1]])
            .ravel()
            .tolist()
        )

    def posteriors():
        inference = gum.ShaferShenoyMRFInference(network)
        inference.setEvidence({f"x{variable}": value for variable, value in evidence.items()})
        inference.makeInference()
        return sum(inference.posterior(v).toarray()[0] for v in range(len(cardinalities)))

    return posteriors


def reading(reader, path):
    from pgmgnn import read_uai

    if reader == "split":
        return lambda: len([float(word) for word in Path(path).read_text().split()[1:]]) and np.nan
    return lambda: read_uai(path) and np.nan


def streaming(kind):
    """Gigabytes per second: of a large copy, and of the arrays that a sweep of BP must touch."""
    from concurrent.futures import ThreadPoolExecutor

    from pgmgnn import FactorModel
    from pgmgnn.methods.propagation.binary import Odds
    from pgmgnn.methods.propagation.iteration import iterate_in_threads
    from pgmgnn.methods.propagation.wiring import Schedule, wire
    from pgmgnn.model.simplify.pruning import prune

    if kind == "copy":
        source, target = np.ones((2, 2, 2**25))
        moved = 2 * source.nbytes

        def work():
            with ThreadPoolExecutor(2) as pool:
                list(pool.map(np.copyto, target, source))
    else:
        wiring = wire(prune(FactorModel.pairwise(*grid_arrays(1000, 2)).factors).factors)
        messages = np.zeros(wiring.slot_start[-1])
        sweeps = STREAMED_SWEEPS
        odds = Odds.of(wiring, messages, np.zeros(0))
        # Adding up reads a list of the edges, their messages and variables, and the unaries, and
        # writes the totals. The update reads the totals, the variables and the tables, and reads
        # and writes the messages.
        edges = wiring.factors.edge_variable
        adding_up = edges, odds.messages, odds.edge_variable, odds.unary, odds.totals
        update = odds.totals, odds.edge_variable, odds.weights, odds.messages, odds.messages
        moved = sweeps * sum(array.nbytes for array in (*adding_up, *update))

        def work():
            iterate_in_threads(wiring, messages, Schedule(max_sweeps=sweeps))

    return lambda: moved / _timed(work)[0] / 1e9


def our_stereo(task, *shape):
    """The answer is an energy. Building the model counts."""
    import pgmgnn

    costs, edges = scenes.stereo_costs(*shape), scenes.grid_edges(*shape[:2])
    engines = {
        "mpe": pgmgnn.AutoInference,
        "bp": partial(pgmgnn.LoopyBPInference, max_iterations=100, tolerance=0),
    }

    def energy():
        smoothness = pgmgnn.TruncatedLinear(scenes.STEREO_WEIGHT, scenes.STEREO_CAP)
        model = pgmgnn.FactorModel.pairwise(-costs.reshape(-1, shape[2]), edges, smoothness)
        inference = engines[task](model)
        return -inference.mpe().log_score if task == "mpe" else inference.marginals() and np.nan

    return energy


def pymaxflow_stereo(*shape):
    from maxflow.fastmin import aexpansion_grid

    costs, gaps = scenes.stereo_costs(*shape), np.abs(np.subtract(*np.indices([shape[2]] * 2)))
    smoothness = scenes.STEREO_WEIGHT * np.minimum(gaps, scenes.STEREO_CAP)
    return lambda: scenes.stereo_energy(costs, aexpansion_grid(costs, smoothness).astype(int))


def our_glass(side):
    import pgmgnn
    from pgmgnn.model.structure import PLANS

    edges, couplings = scenes.planar_glass(side)
    tables = couplings[:, None, None] * (2 * np.eye(2) - 1)

    def marginals():
        PLANS.clear()
        model = pgmgnn.FactorModel.pairwise(np.zeros((side * side, 2)), edges, tables)
        return pgmgnn.AutoInference(model).marginals().log_z

    return marginals


def quimb_glass(side, rank):
    """It is given the layout, and gives only log Z. Building its network is not timed."""
    import quimb.tensor as qtn

    edges, couplings = scenes.planar_glass(side)
    pairs = [(divmod(a, side), divmod(b, side)) for a, b in edges.tolist()]
    j = dict(zip(pairs, couplings.tolist(), strict=True))
    network = qtn.TN2D_classical_ising_partition_function(side, side, beta=1, j=j)

    def log_z():
        mantissa, exponent = network.contract_boundary(
            max_bond=rank, cutoff=1e-14, equalize_norms=1.0, strip_exponent=True
        )
        return np.log(abs(mantissa)) + exponent * np.log(10)

    return log_z


def our_hmm(task, states, steps):
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DynamicBayesianNetwork

    from pgmgnn import AutoInference

    start, move, emit, seen = scenes.hmm_arrays(states, steps)
    network = DynamicBayesianNetwork([(("x", 0), ("y", 0)), (("x", 0), ("x", 1))])
    network.add_cpds(
        TabularCPD(("x", 0), states, start[:, None]),
        TabularCPD(("x", 1), states, move.T, [("x", 0)], [states]),
        TabularCPD(("y", 0), len(emit.T), emit.T, [("x", 0)], [states]),
    )
    evidence = {("y", t): symbol for t, symbol in enumerate(seen.tolist())}
    if task == "best path":
        return lambda: AutoInference(network).mpe(evidence).log_score
    return lambda: AutoInference(network).marginals(evidence).log_z


def hmmlearn_hmm(task, states, steps):
    from hmmlearn.hmm import CategoricalHMM

    model = CategoricalHMM(states)
    *tables, seen = scenes.hmm_arrays(states, steps)
    model.startprob_, model.transmat_, model.emissionprob_ = tables
    run = model.decode if task == "best path" else model.score_samples
    return lambda: run(seen[:, None])[0]


def our_repeats(path, cases, queries):
    """New evidence for each answer. A query is a list of one target, or None for all marginals."""
    import pgmgnn

    inference = pgmgnn.AutoInference(pgmgnn.read_model(path))

    def answer(targets, case):
        if targets:
            return inference.query(targets, case).values[0]
        return sum(p[0] for p in inference.marginals(case).values())

    return lambda: sum(answer(targets, case) for targets in queries for case in cases)


def pyagrum_repeats(path, cases, queries):
    import pyagrum as gum

    network = gum.loadBN(path)
    engines = [(gum.LazyPropagation(network), targets or network.names()) for targets in queries]
    for inference, targets in engines:
        inference.setTargets(set(targets))

    def answer(inference, targets, case):
        inference.updateEvidence(case)
        inference.makeInference()
        return sum(inference.posterior(name)[0] for name in targets)

    return lambda: sum(answer(*engine, case) for engine in engines for case in cases)


def _timed(work):
    began = time.perf_counter()
    answer = work()
    return time.perf_counter() - began, answer


def measure(name, *arguments):
    warnings.simplefilter("ignore")
    work = globals()[name](*arguments)
    before = _peak()
    first, answer = _timed(work)
    repeats = [_timed(work) for _ in range(_repeats(name, first))]
    warm, answer = min(repeats, default=(first, answer))
    sizes = {"peak": _peak(), "growth": _peak() - before}
    return {"first": first, "warm": warm, "answer": float(answer)} | sizes


def _repeats(name, seconds):
    """A long run is not repeated, unless it holds PGMax's compiling."""
    is_loaded = name.startswith(("pyagrum", "pymaxflow"))
    if seconds > (3 if is_loaded else 30) and not name.startswith("pgmax"):
        return 0
    return 1 if seconds > 3 else 3


def _peak():
    """`getrusage` would count the parent's memory too."""
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


if __name__ == "__main__":
    print(json.dumps(measure(*json.loads(sys.argv[1]))))
