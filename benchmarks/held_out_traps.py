"""Traps that the sampler was never tuned on. Change nothing in it for the sake of one of these."""

import itertools

import networkx as nx
import numpy as np
from numpy.random import Generator
from scipy.special import logsumexp, softmax

from benchmarks.trap_models import (
    AGREE,
    Families,
    Trap,
    all_pairs,
    binary,
    eliminated,
    small_sets,
    spins,
)
from pgmgnn import FactorModel, NoisyOr
from pgmgnn.training.generators.draft import between, edges_of

PARITY = np.indices((2, 2, 2)).sum(axis=0) % 2


def clinic(random: Generator) -> Trap:
    """Hundreds of diseases, some of them common, and thirteen positive findings.

    The truth takes one disease at a time, over the sets of findings that are explained so far.
    """
    diseases = between(random, 120, 250)
    leak = 0.005
    prior = 10 ** random.uniform(-5, -2, diseases)
    scopes = [[disease] for disease in range(diseases)]
    tables: list[object] = list(np.log(np.c_[1 - prior, prior]))
    sick = random.choice(diseases, between(random, 2, 5), replace=False)
    evidence: dict[int, int] = {}
    links = []
    while sum(evidence.values()) < 13:
        parents = random.choice(diseases, between(random, 30, 90), replace=False)
        links.append(np.zeros(diseases))
        links[-1][parents] = random.choice([0.025, 0.2, 0.5, 0.8, 0.985], len(parents))
        evidence[len(scopes)] = int(random.random() > (1 - leak) * np.prod(1 - links[-1][sick]))
        scopes.append([*parents, len(scopes)])
        tables.append(NoisyOr(links[-1][parents], leak=leak))
    is_present = np.array(list(evidence.values()), bool)
    strengths = np.array(links)[is_present].T
    weight = prior * np.prod(1 - np.array(links)[~is_present], axis=0)

    def explaining(table: np.ndarray, chances: np.ndarray, is_backward: bool = False) -> np.ndarray:
        for axis in np.flatnonzero(chances):
            step = np.array([[1 - chances[axis], chances[axis]], [0, 1]])
            table = (np.swapaxes(table, axis, -1) @ (step.T if is_backward else step)).swapaxes(
                axis, -1
            )
        return table

    none, after = np.zeros((2, *[2] * 13))
    none.flat[0] = after.flat[-1] = 1
    before = [explaining(none, np.full(13, leak))]
    for disease in range(diseases):
        if_sick = weight[disease] * explaining(before[-1], strengths[disease])
        before.append((1 - prior[disease]) * before[-1] + if_sick)
    total = before[-1].flat[-1]
    posterior = np.zeros(diseases)
    for disease in reversed(range(diseases)):
        if_sick = weight[disease] * explaining(after, strengths[disease], is_backward=True)
        posterior[disease] = (before[disease] * if_sick).sum() / total
        after = (1 - prior[disease]) * after + if_sick
    log_z = np.log(total) + (~is_present).sum() * np.log1p(-leak)
    model = FactorModel.from_factors([2] * len(scopes), scopes, tables)
    return Trap(model, evidence, binary(posterior), log_z)


def regression(random: Generator) -> Trap:
    """A few of many alike signals explain one sum. The truth sums over all sets of up to four."""
    size = between(random, 35, 50)
    signals = random.normal(size=(size, 6)) @ random.normal(size=(6, 30))
    signals += random.normal(size=(size, 30))
    signals *= random.uniform(6, 10) / np.linalg.norm(signals, axis=1, keepdims=True)
    reading = random.normal(signals[random.choice(size, 2, replace=False)].sum(axis=0), 1.5)
    overlaps = signals @ signals.T
    alone = signals @ reading - overlaps.diagonal() / 2 - 9
    sets = small_sets(size, 4)
    scores = sets @ alone - (sets @ np.triu(overlaps, 1) * sets).sum(axis=1)
    tables = np.array([[[0, 0], [0, -overlaps[pair]]] for pair in all_pairs(size)])
    model = FactorModel.pairwise(np.c_[np.zeros(size), alone], all_pairs(size), tables)
    return Trap(model, {}, binary(softmax(scores) @ sets), logsumexp(scores))


def matching(random: Generator) -> Trap:
    """Tracks that each take a different detection. The truth sums over subsets of detections."""
    size = between(random, 10, 13)
    unary = random.normal(0, random.uniform(1, 4), (size, size))
    model = FactorModel.pairwise(unary, all_pairs(size), np.where(np.eye(size), -np.inf, 0))

    def by_subset(rows: np.ndarray) -> np.ndarray:
        """The weight of giving each subset of the detections to the first tracks."""
        sums = np.zeros(2**size)
        sums[0] = 1
        for subset in range(1, 2**size):
            members = [at for at in range(size) if subset >> at & 1]
            before = subset - 2 ** np.array(members)
            sums[subset] = sums[before] @ rows[len(members) - 1, members]
        return sums

    weights = np.exp(unary)
    forward = by_subset(weights)
    backward = by_subset(weights[::-1])
    marginals = np.zeros((size, size))
    for subset, detection in itertools.product(range(2**size), range(size)):
        if not subset >> detection & 1:
            rest = 2**size - 1 - subset - 2**detection
            marginals[subset.bit_count(), detection] += forward[subset] * backward[rest]
    return Trap(model, {}, marginals * weights / forward[-1], np.log(forward[-1]))


def machine(random: Generator) -> Trap:
    """A restricted Boltzmann machine that stores three patterns."""
    signs = random.choice([-1, 1], (3, 64))
    couplings = random.uniform(0.08, 0.2) * signs.T @ signs
    is_hidden = np.arange(64) < 14
    return eliminated(spins(random.normal(0, 0.1, 64), couplings * np.outer(is_hidden, ~is_hidden)))


def hard_core(random: Generator) -> Trap:
    """Two sides that shut each other out: a few heavy sites against many light ones."""
    edges = np.argwhere(random.random((17, 68)) < 0.9) + np.array([0, 17])
    light = random.uniform(0.5, 1.5)
    heavy = np.expm1(4 * np.log1p(light) + random.normal(0, 0.1))
    activity = np.log(np.r_[np.full(17, heavy), np.full(68, light)])
    exclusion = np.array([[0, 0], [0, -np.inf]])
    return eliminated(FactorModel.pairwise(np.c_[np.zeros(85), activity], edges, exclusion))


def domains(random: Generator) -> Trap:
    """An ordered strip in random fields, which breaks into a few large domains."""
    edges = edges_of(nx.grid_graph([14, between(random, 30, 45)]))
    fields = random.normal(0, random.uniform(0.05, 0.3), edges.max() + 1)
    coupling = random.uniform(0.6, 1.1)
    return eliminated(FactorModel.pairwise(np.c_[-fields, fields], edges, coupling * AGREE))


def planted_triples(random: Generator) -> Trap:
    """Soft checks on triples reward one word, which weighs about as much as all the others."""
    word = random.integers(2, size=20)
    scopes = [random.choice(20, 3, replace=False) for _ in range(150)]
    reward = random.uniform(0.17, 0.23)
    tables = [reward * (word[scope].sum() % 2 == PARITY) for scope in scopes]
    return eliminated(FactorModel.from_factors([2] * 20, scopes, tables))


def two_switches(random: Generator) -> Trap:
    """Two variables each turn on their own couplings among the same spins."""
    scopes = [[16], [17]]
    tables = [np.array([0, random.normal(-37.5, 1.5)]) for _ in scopes]
    for switch in 16, 17:
        signs = random.choice([-1, 1], 16)
        for a, b in all_pairs(16):
            scopes.append([switch, a, b])
            tables.append(np.stack([0 * AGREE, 0.4 * signs[a] * signs[b] * AGREE]))
    scopes += [[spin] for spin in range(16)]
    tables += list(random.normal(0, 0.15, (16, 2)))
    return eliminated(FactorModel.from_factors([2] * 18, scopes, tables))


def clauses(random: Generator) -> Trap:
    """Clauses of three that two distant assignments both satisfy, and few others do."""
    solutions = random.integers(2, size=(2, 21))
    scopes = [[variable] for variable in range(21)]
    tables = list(random.normal(0, 0.25, (21, 2)))
    while len(scopes) < 170:
        scope = random.choice(21, 3, replace=False)
        banned = random.integers(2, size=3)
        if (solutions[:, scope] != banned).any(axis=1).all():
            scopes.append(scope.tolist())
            tables.append(np.zeros((2, 2, 2)))
            tables[-1][tuple(banned)] = -np.inf
    return eliminated(FactorModel.from_factors([2] * 21, scopes, tables))


def clock(random: Generator) -> Trap:
    """Angles in six steps that keep fixed offsets from each other, and can only turn together."""
    offsets = random.integers(6, size=8)
    steps = np.subtract.outer(np.arange(6), np.arange(6))
    stiffness = random.uniform(2, 6)
    turns = [steps - offsets[a] + offsets[b] for a, b in all_pairs(8)]
    tables = stiffness * np.cos(np.pi / 3 * np.array(turns))
    return eliminated(FactorModel.pairwise(random.normal(0, 0.4, (8, 6)), all_pairs(8), tables))


HELD_OUT: Families = {
    family.__name__: family
    for family in (
        *(clinic, regression, matching, machine, hard_core, domains),
        *(planted_triples, two_switches, clauses, clock),
    )
}
