"""Models that are hard to sample or to optimise: distant modes, and constraints."""

import itertools
from collections.abc import Callable

import networkx as nx
import numpy as np
from numpy.random import Generator

from pgmgnn.convert.factor_model import FactorModel
from pgmgnn.training.generators.draft import Draft, between, edges_of, local_scope, log_uniform
from pgmgnn.training.generators.fields import spin_model


def glass(random: Generator) -> FactorModel:
    """Frustrated lattices, with couplings far stronger than their fields."""
    is_torus = random.random() < 0.35
    narrow = between(random, 6, 8) if is_torus else between(random, 11, 16)
    graph = nx.grid_graph([narrow, between(random, narrow, 28)], periodic=is_torus)
    edges = edges_of(graph)
    couplings = log_uniform(random, 1.5, 20) * random.uniform(-1, 1, len(edges))
    fields = random.uniform(-1, 1, len(graph)) * random.choice([1, 1, 0.3, 0.02])
    if random.random() < 0.3:
        fields[random.integers(len(graph))] = 30  # as if observed
    return spin_model(fields, edges, couplings)


def two_modes(random: Generator) -> FactorModel:
    """Ordered ferromagnets, whose weak fields decide the weights of the two modes."""
    size, seed = between(random, 14, 20), int(random.integers(2**31))
    graph = [
        nx.complete_graph(size),
        nx.grid_graph([between(random, 10, 15), between(random, 12, 30)]),
        nx.random_regular_graph(4, 2 * size + 20, seed),
        nx.ring_of_cliques(between(random, 2, 5), size - 4),
    ][random.integers(4)]
    edges, signs = edges_of(graph), random.choice([-1, 1], len(graph))
    strength = log_uniform(random, 1, 12) * len(graph) / len(edges)
    couplings = strength * random.uniform(0.5, 1.5, len(edges)) * signs[edges].prod(axis=1)
    fields = random.normal(0, log_uniform(random, 0.3, 4) / np.sqrt(len(graph)), len(graph))
    return spin_model(fields, edges, couplings)


def assignment(random: Generator) -> FactorModel:
    """Objects that each take one of a few nearby tracks, no two the same."""
    choices = between(random, 3, 7)
    size = between(random, choices, choices if choices > 5 else 30)
    spare = between(random, 0, 2) if size > choices else 0
    first = (np.arange(size) - choices // 2).clip(0, size + spare - choices)
    draft = Draft(random, np.full(size, choices))
    for a, b in itertools.combinations(range(size), 2):
        clash = np.equal.outer(first[a] + np.arange(choices), first[b] + np.arange(choices))
        if clash.any():
            draft.add_weights([a, b], ~clash)
    draft.add_fields(log_uniform(random, 0.3, 4))
    return draft.model()


def long_code(random: Generator) -> FactorModel:
    """A convolutional parity-check code, near the noise at which decoding fails."""
    size, reach = between(random, 50, 220), between(random, 12, 19)
    draft, word = Draft(random, np.full(size, 2)), random.integers(2, size=size)
    width = between(random, 3, 6)
    for _ in range(round(size * random.uniform(0.4, 0.75))):
        scope = local_scope(random, size, width, reach)
        parity = np.indices(draft.shape(scope)).sum(axis=0) % 2
        draft.add_weights(scope, parity == word[scope].sum() % 2)
    noise = log_uniform(random, 0.7, 3)
    for bit, received in enumerate(random.normal(2 * word - 1, noise)):
        draft.add([bit], [0, 2 * received / noise**2])
    return draft.model()


def steep(random: Generator) -> FactorModel:
    """Random tables whose log values run into the hundreds."""
    most = between(random, 2, 5)
    size = round(log_uniform(random, 6, 120))
    draft, scale = Draft(random, random.integers(2, most + 1, size)), log_uniform(random, 4, 120)
    for _ in range(round(size * random.uniform(2, 4))):
        scope = local_scope(random, size, between(random, 2, 3), 44 // (most + 1) + 2)
        draft.add(scope, random.normal(0, scale, draft.shape(scope)))
    draft.add_fields(scale * random.choice([0.02, 1]))
    return draft.model()


def machine(random: Generator) -> FactorModel:
    """Boltzmann machines as dense as elimination allows, with strong weights."""
    if random.random() < 0.6:
        graph = nx.complete_bipartite_graph(between(random, 12, 17), between(random, 17, 40))
    else:
        graph = nx.complete_graph(between(random, 16, 21))
    edges = edges_of(graph)
    couplings = log_uniform(random, 0.1, 2.5) * random.normal(size=len(edges))
    return spin_model(random.normal(0, log_uniform(random, 0.03, 1), len(graph)), edges, couplings)


def strip(random: Generator) -> FactorModel:
    """Lattices so long that the sampler gets only a few sweeps."""
    states = int(random.choice([2, 2, 3, 5]))
    width = int(np.log(3000) / np.log(states))
    graph = nx.grid_graph([width, round(log_uniform(random, 600, 3000) / width)])
    edges = edges_of(graph)
    couplings = log_uniform(random, 0.2, 4) * random.normal(random.choice([0, 0, 1]), 1, len(edges))
    unary = random.normal(0, log_uniform(random, 0.1, 2), (len(graph), states))
    return FactorModel.pairwise(unary, edges, couplings[:, None, None] * np.eye(states))


def binary_constraints(random: Generator) -> FactorModel:
    """Colouring, random forbidden pairs, and scheduling, where jobs clash or are left out."""
    kind = random.choice(["colouring", "random", "scheduling"], p=[0.25, 0.25, 0.5])
    size, most = between(random, 20, 70), between(random, 3, 4)
    mixed = np.where(random.random(size) < random.random(), 2, most)
    draft = Draft(random, np.full(size, most) if kind == "colouring" else mixed)
    penalty = (
        np.inf if kind == "scheduling" and random.random() < 0.3 else log_uniform(random, 2, 14)
    )
    tightness = random.uniform(0.1, 0.35)
    for _ in range(
        round(size * (random.uniform(0.4, 1) if kind == "scheduling" else random.uniform(1.2, 2.4)))
    ):
        group = between(random, 2, 6) if kind == "scheduling" else 2
        for scope in itertools.combinations(
            local_scope(random, size, group, between(random, 6, 13)), 2
        ):
            forbidden = np.equal(*np.indices(draft.shape(scope)))
            if kind == "random" or (kind == "scheduling" and len(set(forbidden.shape)) > 1):
                forbidden = random.random(forbidden.shape) < (
                    tightness if kind == "random" else 0.7
                )
            if kind == "scheduling":
                forbidden[-1, :] = forbidden[:, -1] = False  # the last state leaves the job out
            draft.add(scope, np.where(forbidden, -penalty, 0.0))
    draft.add_fields(log_uniform(random, 0.02, 1))
    return draft.model()


def clauses(random: Generator) -> FactorModel:
    """Weighted or hard clauses, as in SAT and grounded Markov logic."""
    size = between(random, 15, 80)
    draft = Draft(random, np.full(size, 2))
    solution = random.integers(2, size=size)
    weight = np.inf if random.random() < 0.25 else log_uniform(random, 0.3, 8)
    arity, is_implication = between(random, 2, 4), random.random() < 0.4
    reach = between(random, 8, 17)
    for _ in range(round(size * random.uniform(0.7, 1.3) * arity)):
        scope = local_scope(random, size, between(random, 2, arity), reach)
        broken = random.integers(2, size=len(scope))
        if is_implication:
            broken = (np.arange(len(scope)) > 0).astype(int)
        if weight < np.inf or (broken != solution[scope]).any():
            table = np.zeros(draft.shape(scope))
            table[tuple(broken)] = -weight
            draft.add(scope, table)
    draft.add_fields(log_uniform(random, 0.05, 1.2))
    return draft.model()


def parity_code(random: Generator) -> FactorModel:
    """A low-density parity-check code, with the zero word sent through Gaussian noise."""
    size, width = between(random, 18, 44), between(random, 4, 6)
    draft = Draft(random, np.full(size, 2))
    sockets = np.concatenate([random.permutation(size) for _ in range(between(random, 2, 3))])
    for check in np.array_split(sockets, len(sockets) // width):
        scope = np.unique(check)
        draft.add_weights(scope, np.indices(draft.shape(scope)).sum(axis=0) % 2 == 0)
    noise = random.uniform(0.7, 1.4)
    for bit, received in enumerate(random.normal(1, noise, size)):
        draft.add([bit], [2 * received / noise**2, 0])
    return draft.model()


def torus(random: Generator) -> FactorModel:
    """A square spin glass with no edge."""
    edges = edges_of(nx.grid_graph([between(random, 10, 16)] * 2, periodic=True))
    couplings = log_uniform(random, 1, 20) * random.uniform(-1, 1, (len(edges), 1, 1))
    fields = random.uniform(-1, 1, (edges.max() + 1, 1))
    return FactorModel.pairwise(fields * [-1, 1], edges, couplings * (2 * np.eye(2) - 1))


def scene(random: Generator) -> FactorModel:
    """Every pair of objects is joined, and its table is a mix of a few that all pairs share."""
    size, states, kinds = between(random, 12, 24), between(random, 3, 7), between(random, 2, 8)
    edges = edges_of(nx.complete_graph(size))
    shared = random.normal(size=(kinds, states, states))
    mixes = random.normal(random.choice([0, 0.4]), 1, (len(edges), kinds))
    tables = np.tensordot(mixes, shared + shared.transpose(0, 2, 1), 1) / np.sqrt(kinds)
    unary = random.normal(0, log_uniform(random, 0.3, 4), (size, states))
    return FactorModel.pairwise(unary, edges, tables)


def nearly_hard(random: Generator) -> FactorModel:
    """Jobs that clash, at a price far above that of leaving one out, which is its last state."""
    size, most = between(random, 25, 70), between(random, 3, 6)
    draft = Draft(random, np.where(random.random(size) < random.random(), 2, most))
    price, tightness = log_uniform(random, 20, 2000), random.uniform(0.2, 0.7)
    for _ in range(round(size * random.uniform(0.4, 0.9))):
        group = local_scope(random, size, between(random, 2, 6), between(random, 8, 30))
        scopes = [group] if len(group) == 3 else itertools.combinations(group, 2)
        for scope in scopes:
            clashes = np.zeros(draft.shape(scope), bool)
            scheduled = clashes[(slice(-1),) * len(scope)]
            scheduled[...] = random.random(scheduled.shape) < tightness
            draft.add(scope, -price * clashes)
    for job, states in enumerate(draft.cardinalities):
        draft.add([job], -random.choice([1.0, 1, 2, 5]) * (np.arange(states) == states - 1))
    return draft.model()


OPTIMISATION: dict[str, Callable[[Generator], FactorModel]] = {
    "torus": torus,
    "scene": scene,
    "nearly-hard": nearly_hard,
}
