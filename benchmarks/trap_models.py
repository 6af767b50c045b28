"""Models that lead a sampler to a confident wrong answer, each with a route to the true one.

The sampler was designed on these families. Those in `held_out_traps` only judge it.
"""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import networkx as nx
import numpy as np
from numpy.random import Generator
from scipy.special import gammaln, logsumexp, softmax

from pgmgnn import Count, ExactInference, FactorModel, NoisyOr, Potts
from pgmgnn.training.generators.draft import between, edges_of, log_uniform

AGREE = np.array([[1.0, -1.0], [-1.0, 1.0]])


class Trap(NamedTuple):
    model: FactorModel
    evidence: dict[int, int]
    marginals: np.ndarray | list[np.ndarray]  # of the first variables; the others are observed
    log_z: float


def diagnosis(random: Generator) -> Trap:
    """Rare diseases and noisy-OR findings. The truth sums over all sets of up to four diseases."""
    diseases = between(random, 35, 55)
    findings = between(random, 35, 50)
    leak = log_uniform(random, 0.01, 0.08)
    prior = log_uniform(random, 3e-6, 1e-4) * 10 ** random.uniform(-1, 1, diseases)
    scopes = [[disease] for disease in range(diseases)]
    tables: list[object] = list(np.log(np.c_[1 - prior, prior]))
    log_spared = np.zeros((diseases, findings))
    for finding in range(findings):
        parents = random.choice(diseases, between(random, 18, 28), replace=False)
        strengths = random.uniform(0.3, 0.9, len(parents))
        log_spared[parents, finding] = np.log1p(-strengths)
        scopes.append([*parents, diseases + finding])
        tables.append(NoisyOr(strengths, leak=leak))
    sick = random.choice(diseases, between(random, 2, 3), replace=False)
    is_present = random.random(findings) > (1 - leak) * np.exp(log_spared[sick].sum(axis=0))

    sets = small_sets(diseases, 4)
    alone = np.log(prior / (1 - prior)) + log_spared[:, ~is_present].sum(axis=1)
    spared = np.log1p(-leak) + sets @ log_spared[:, is_present]
    scores = sets @ alone + np.log1p(-np.exp(spared)).sum(axis=1)
    constant = np.log1p(-prior).sum() + (~is_present).sum() * np.log1p(-leak)
    model = FactorModel.from_factors([2] * (diseases + findings), scopes, tables)
    evidence = {diseases + finding: int(seen) for finding, seen in enumerate(is_present)}
    return Trap(model, evidence, binary(softmax(scores) @ sets), constant + logsumexp(scores))


def switch(random: Generator) -> Trap:
    """One variable turns a ferromagnet on or off. The truth sums over the number of up spins."""
    size = between(random, 28, 50)
    coupling = random.uniform(3, 10) / size
    log_odds = random.uniform(-3, 5)
    total, log_ways = _magnetisations(size)
    log_z_on = logsumexp(log_ways + coupling * (total**2 - size) / 2)
    log_z_off = size * np.log(2)
    scopes = [[size, *pair] for pair in all_pairs(size)]
    tables = [np.stack([0 * AGREE, coupling * AGREE])] * len(scopes)
    bias = np.array([0, log_z_off - log_z_on + log_odds])
    model = FactorModel.from_factors([2] * (size + 1), [*scopes, [size]], [*tables, bias])
    marginals = [*binary(np.full(size, 0.5)), softmax([0, log_odds])]
    return Trap(model, {}, marginals, log_z_off + np.logaddexp(0, log_odds))


def ferromagnet(random: Generator) -> Trap:
    """A complete graph in a weak field, with some spins turned over so that no label is special."""
    size = round(log_uniform(random, 60, 400))
    coupling = random.uniform(1.5, 8) / size
    field = random.uniform(0.2, 1.5) / size
    signs = random.choice([-1, 1], size)
    total, log_ways = _magnetisations(size)
    scores = log_ways + coupling * (total**2 - size) / 2 + field * total
    mean_spin = softmax(scores) @ total / size
    model = spins(field * signs, coupling * np.outer(signs, signs))
    return Trap(model, {}, binary((1 + signs * mean_spin) / 2), logsumexp(scores))


def potts(random: Generator) -> Trap:
    """A grid so stiff that it takes one label throughout."""
    side = between(random, 12, 36)
    unary = random.normal(0, 1.5 / side, (side * side, between(random, 4, 20)))
    edges = edges_of(nx.grid_graph([side, side]))
    model = FactorModel.pairwise(unary, edges, Potts(random.uniform(8, 14)))
    scores = unary.sum(axis=0)
    return Trap(model, {}, np.tile(softmax(scores), (side * side, 1)), logsumexp(scores))


def code(random: Generator) -> Trap:
    """A low-rate parity-check code in heavy noise. The truth sums over all its words."""
    free = between(random, 8, 14)
    size = between(random, 70, 110)
    words = np.zeros((2**free, size), np.int64)
    words[:, :free] = _all_states(free)
    scopes = []
    for bit in range(free, size):
        inputs = random.choice(bit, 3, replace=False)
        words[:, bit] = words[:, inputs].sum(axis=1) % 2
        scopes.append([*inputs, bit])
    noise = random.uniform(1.5, 3)
    log_odds = 2 * random.normal(2 * random.choice(words) - 1, noise) / noise**2
    check = np.where(np.indices([2] * 4).sum(axis=0) % 2, -np.inf, 0)
    scopes += [[bit] for bit in range(size)]
    tables = [*[check] * (size - free), *np.c_[np.zeros(size), log_odds]]
    scores = words @ log_odds
    model = FactorModel.from_factors([2] * size, scopes, tables)
    return Trap(model, {}, binary(softmax(scores) @ words), logsumexp(scores))


def colouring(random: Generator) -> Trap:
    """A planted colouring. Once its first clique is coloured, zeros settle all but a few nodes."""
    colours = between(random, 3, 4)
    size = between(random, 60, 120)
    planted = np.arange(size) % colours
    edges = set(all_pairs(colours))
    rigid = size * 9 // 10
    for node in range(colours, size):
        others = np.setdiff1d(range(colours), planted[node])[node >= rigid :]
        for colour in others:
            earlier = np.flatnonzero(planted[: min(node, rigid)] == colour)
            edges |= {(other, node) for other in random.choice(earlier, 3)}
    place = random.permutation(size)
    unary = random.normal(0, 1 / np.sqrt(size), (size, colours))
    differ = np.where(np.eye(colours), -np.inf, 0)
    model = FactorModel.pairwise(unary, place[np.array(sorted(edges))], differ)
    orders = itertools.permutations(range(colours))
    return _by_cases(model, [dict(zip(place.tolist(), one, strict=False)) for one in orders])


def low_rank(random: Generator) -> Trap:
    """A dense model whose couplings have rank 2. The truth is an integral over the plane."""
    size = between(random, 60, 140)
    patterns = random.normal(size=(size, 2)) * np.sqrt(random.uniform(2, 6) / size)
    patterns *= np.sqrt(size * (patterns**2).mean() / (patterns**2).sum(axis=0))
    fields = random.normal(0, 1 / np.sqrt(size), size)
    reach = np.linalg.norm(patterns, axis=1).sum() + 5
    axis, step = np.linspace(-reach, reach, 241, retstep=True)
    points = np.array(list(itertools.product(axis, axis)))
    local = fields + points @ patterns.T
    scores = np.logaddexp(local, -local).sum(axis=1) - (points**2).sum(axis=1) / 2
    log_z = logsumexp(scores) + np.log(step**2 / 2 / np.pi) - (patterns**2).sum() / 2
    up = softmax(scores) @ (1 + np.tanh(local)) / 2
    return Trap(spins(fields, patterns @ patterns.T), {}, binary(up), log_z)


def magnets(random: Generator) -> Trap:
    """A few ferromagnets, each weakly tied to the next, so that their modes multiply."""
    count = between(random, 3, 4)
    size = between(random, 18, 24)
    between_magnets = np.diag(random.normal(0, 0.5, count - 1), 1) / size**2
    couplings = between_magnets + between_magnets.T + np.diag(random.uniform(3, 8, count) / size)
    fields = random.normal(0, 0.7, count) / size
    total, log_ways = _magnetisations(size)
    ups = np.indices([size + 1] * count).reshape(count, -1).T
    totals = total[ups]
    scores = log_ways[ups].sum(axis=1) + totals @ fields + (totals @ couplings * totals).sum(1) / 2
    log_z = logsumexp(scores) - size * couplings.trace() / 2
    model = spins(fields.repeat(size), np.kron(couplings, np.ones((size, size))))
    return Trap(model, {}, binary((softmax(scores) @ ups / size).repeat(size)), log_z)


def first_order(random: Generator) -> Trap:
    """A complete Potts graph near the point where order and disorder weigh the same.

    Each variable has its own names for the four labels. The truth sums over their counts.
    """
    size = between(random, 50, 80)
    coupling = random.uniform(3.25, 3.8) / size
    field = random.normal(0, 1 / size, 4)
    counts = np.indices([size + 1] * 3).reshape(3, -1).T
    counts = np.c_[counts, size - counts.sum(axis=1)][counts.sum(axis=1) <= size]
    scores = gammaln(size + 1) - gammaln(counts + 1).sum(axis=1) + counts @ field
    scores += coupling * (counts * (counts - 1)).sum(axis=1) / 2
    names = np.array([random.permutation(4) for _ in range(size)])
    tables = np.array([coupling * np.equal.outer(names[a], names[b]) for a, b in all_pairs(size)])
    model = FactorModel.pairwise(field[names], all_pairs(size), tables)
    return Trap(model, {}, (softmax(scores) @ counts / size)[names], logsumexp(scores))


def classes(random: Generator) -> Trap:
    """A hidden class with its own tree over the features. Some trees are stiff, and some slack."""
    count = between(random, 4, 6)
    size = between(random, 50, 90)
    scopes = [[size]]
    tables = [np.log(random.dirichlet(np.full(count, 2)))]
    for own in range(count):
        order = random.permutation(size)
        flip = log_uniform(random, 0.002, 0.4)
        for at in range(1, size):
            table = np.zeros((count, 2, 2))
            table[own] = np.log(random.permutation([[1 - flip, flip], [flip, 1 - flip]]))
            scopes.append([size, order[random.integers(at)], order[at]])
            tables.append(table)
    scopes += [[feature] for feature in range(size)]
    tables += list(random.normal(0, 0.1, (size, 2)))
    model = FactorModel.from_factors([2] * size + [count], scopes, tables)
    # Given the class, the other trees' tables are flat. Leaving them out makes the model a tree.
    cases = []
    for own in range(count):
        first = 1 + own * (size - 1)
        kept = [0, *range(first, first + size - 1), *range(len(scopes) - size, len(scopes))]
        tree = [scopes[at] for at in kept], [tables[at] for at in kept]
        exact = ExactInference(FactorModel.from_factors([2] * size + [count], *tree))
        cases.append(exact.marginals({size: own}))
    return _mixture(model, cases)


def quorum(random: Generator) -> Trap:
    """Votes on overlapping panels that each reward unanimity. The truth lists every state."""
    size = 20
    states = _all_states(size)
    log_odds = random.normal(0, 0.4, size)
    scores = states @ log_odds
    scopes = [[voter] for voter in range(size)]
    tables: list[object] = list(np.c_[np.zeros(size), log_odds])
    for _ in range(6):
        panel = random.choice(size, 15, replace=False)
        reward = np.zeros(16)
        reward[[0, -1]] = random.uniform(1.8, 2.8, 2)
        scopes.append(panel.tolist())
        tables.append(Count(reward))
        scores += reward[states[:, panel].sum(axis=1)]
    model = FactorModel.from_factors([2] * size, scopes, tables)
    return Trap(model, {}, binary(softmax(scores) @ states), logsumexp(scores))


def bisection(random: Generator) -> Trap:
    """A graph must be cut into exact halves, so no one variable can change alone."""
    edges = [pair for pair in all_pairs(16) if random.random() < 0.6]
    halves = Count(np.where(np.arange(17) == 8, 0, -np.inf))
    scopes = [*edges, *([node] for node in range(16)), list(range(16))]
    coupling = random.uniform(0.6, 1.5)
    tables = [*[coupling * AGREE] * len(edges), *random.normal(0, 0.2, (16, 2)), halves]
    return eliminated(FactorModel.from_factors([2] * 16, scopes, tables))


Families = dict[str, Callable[[Generator], Trap]]

DESIGNED_ON: Families = {
    family.__name__: family
    for family in (
        *(diagnosis, switch, ferromagnet, potts, code, colouring, low_rank),
        *(magnets, first_order, classes, quorum, bisection),
    )
}


def eliminated(model: FactorModel) -> Trap:
    exact = ExactInference(model).marginals()
    return Trap(model, {}, list(exact.values()), exact.log_z)


def _by_cases(model: FactorModel, cases: list[dict[int, int]]) -> Trap:
    exact = ExactInference(model)
    return _mixture(model, [exact.marginals(case) for case in cases])


def _mixture(model: FactorModel, answers: list) -> Trap:
    log_z = np.array([answer.log_z for answer in answers])
    marginals = [
        softmax(log_z) @ np.array([answer[variable] for answer in answers])
        for variable in model.variables
    ]
    return Trap(model, {}, marginals, logsumexp(log_z))


def spins(fields: np.ndarray, couplings: np.ndarray) -> FactorModel:
    pairs = np.transpose(np.nonzero(np.triu(couplings, 1)))
    tables = couplings[tuple(pairs.T)][:, None, None] * AGREE
    return FactorModel.pairwise(np.c_[-fields, fields], pairs, tables)


def _magnetisations(size: int) -> tuple[np.ndarray, np.ndarray]:
    """For each number of up spins, the sum of all spins and the log of the number of ways."""
    ups = np.arange(size + 1)
    return 2 * ups - size, gammaln(size + 1) - gammaln(ups + 1) - gammaln(size - ups + 1)


def small_sets(size: int, most: int) -> np.ndarray:
    """A row of zeros and ones for each subset with at most `most` members."""
    blocks = []
    for count in range(most + 1):
        members = np.array(list(itertools.combinations(range(size), count)), np.int64)
        block = np.zeros((math.comb(size, count), size), np.int8)
        np.put_along_axis(block, members, 1, axis=1)
        blocks.append(block)
    return np.concatenate(blocks)


def _all_states(size: int) -> np.ndarray:
    return np.indices([2] * size, np.int8).reshape(size, -1).T


def all_pairs(size: int) -> list[tuple[int, int]]:
    return list(itertools.combinations(range(size), 2))


def binary(chances: np.ndarray) -> np.ndarray:
    return np.c_[1 - chances, chances].clip(0, 1)
