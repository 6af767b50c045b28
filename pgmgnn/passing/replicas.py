"""Running BP from several starts, to find the modes that one run would miss.

A local network cannot see that BP has locked into one mode of several. Two populations look for
the others. *Free* replicas end as fixed points of BP, which suits models with hard constraints.
*Frozen* ones are reinforced until they commit to a state, which works on frustrated models, where
BP has no stable fixed point.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pgmgnn.factors import Beliefs, Factors, Floats, owners
from pgmgnn.passing.bethe import beliefs_of, local_log_z
from pgmgnn.passing.iteration import iterate
from pgmgnn.passing.mixing import Mixer, Replica
from pgmgnn.passing.sweeps import Wiring, wire

DAMPING = 0.5
PROPOSALS = ("plain", "free-weighted", "free-even", "frozen-weighted", "frozen-even")

# (most sweeps, tolerance, last weight on the reverse message)
Stage = tuple[int, float, float]
_PLAIN: list[Stage] = [(200, 1e-5, 1.0)]
_FREE: list[Stage] = [(24, 0.0, 0.8), (56, 1e-3, 1.0)]
_FROZEN: list[Stage] = [(56, 0.0, 0.2)]
_SNAPSHOTS, _SWEEPS_PER_SNAPSHOT = 8, 4

_MIN_REPLICAS, _MAX_REPLICAS = 5, 33
_REPLICA_ENTRIES = 3_000_000


@dataclass(frozen=True)
class Survey:
    """What the replicas found."""

    replicas: int
    proposals: list[Beliefs]  # in the order of PROPOSALS
    best: Replica  # spliced from the plain and the free replicas
    log_z: Floats  # (3, variables): local parts for the best free, plain and best frozen replicas
    restlessness: Floats  # (variables,) how far plain BP's belief still swings


def default_replicas(factors: Factors) -> int:
    """Fewer on large models, where they would take most of the time."""
    affordable = _REPLICA_ENTRIES // max(1, len(factors.log_table))
    return min(max(affordable, _MIN_REPLICAS), _MAX_REPLICAS)


def survey(factors: Factors, replicas: int) -> Survey:
    """The first replica is plain BP from uniform messages; the rest go to the two populations."""
    wiring, mixer = wire(factors), Mixer(factors)
    plain, swings = _plain(wiring, mixer)
    random = np.random.default_rng(0)
    free = [plain, *_population(wiring, _FREE, replicas // 2, plain, random)]
    frozen = list(_population(wiring, _FROZEN, (replicas - 1) // 2, plain, random)) or [plain]

    proposals, bests = [plain.beliefs], []
    for population in (free, frozen):
        bests.append(mixer.splice(population))
        proposals += [mixer.weigh(population, bests[-1]), _even(mixer, population)]
    log_z = np.array([bests[0].log_z, plain.log_z, bests[1].log_z])
    return Survey(replicas, proposals, bests[0], log_z, swings)


def _plain(wiring: Wiring, mixer: Mixer) -> tuple[Replica, Floats]:
    """Where BP does not settle, its average over time is a better answer than its last state."""
    messages = np.zeros(wiring.slot_start[-1])
    settled = _run(wiring, messages, _PLAIN) < 1e-3
    snapshots = [_replica(wiring, messages)]
    while not settled and len(snapshots) < _SNAPSHOTS:
        _run(wiring, messages, [(_SWEEPS_PER_SNAPSHOT, 0.0, 1.0)])
        snapshots.append(_replica(wiring, messages))
    mean = _even(mixer, snapshots)
    swing = np.mean([np.abs(shot.beliefs.states - mean.states) for shot in snapshots], axis=0)
    log_z = np.mean([shot.log_z for shot in snapshots], axis=0)
    return Replica(messages, mean, log_z), np.add.reduceat(swing, wiring.factors.state_start[:-1])


def _population(
    wiring: Wiring, stages: list[Stage], size: int, plain: Replica, random: np.random.Generator
) -> Iterator[Replica]:
    """Every other start opposes the replica before it, which finds a mode's mirror image."""
    factors = wiring.factors
    slot_state = factors.slot_states()
    value = np.arange(len(factors.unary)) - factors.state_start[owners(factors.state_start)]
    previous = plain
    for index in range(size):
        start = random.normal(0, 2, len(value))
        if index % 2 == 0:
            start = 0.3 * start - np.log(previous.beliefs.states + 0.02)
        elif index % 6 == 1:
            # The same preference everywhere, for models whose neighbours like to agree.
            start = random.normal(0, 4, value.max() + 1)[value]
        messages = start[slot_state]
        _run(wiring, messages, stages)
        previous = _replica(wiring, messages)
        yield previous


def _run(wiring: Wiring, messages: Floats, stages: list[Stage]) -> float:
    for sweeps, tolerance, last_reverse in stages:
        residual = iterate(wiring, messages, sweeps, DAMPING, tolerance, last_reverse)
    return residual


def _replica(wiring: Wiring, messages: Floats) -> Replica:
    beliefs = beliefs_of(wiring, messages)
    return Replica(messages, beliefs, local_log_z(wiring, beliefs))


def _even(mixer: Mixer, replicas: list[Replica]) -> Beliefs:
    weights = np.full((len(replicas), mixer.factors.num_variables), 1 / len(replicas))
    return mixer.average(replicas, weights)
