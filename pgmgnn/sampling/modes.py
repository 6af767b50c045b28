"""Looking for the modes that annealing may pass by, as the fixed points of BP from many starts.

A start is a state that was grown from one value of one variable, or a heavy mode with two labels
exchanged. Modes that such exchanges link form a *family*. The search cannot know what it has not
found, so it takes Good and Turing's estimate: the weight of the families that turned up only once.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from pgmgnn.model.arrays import Flags, Floats, Ints, owners, starts
from pgmgnn.model.cells import best_unaries
from pgmgnn.model.factors import Beliefs, Factors
from pgmgnn.model.union_find import components
from pgmgnn.propagation.bethe import read_out
from pgmgnn.runtime.budget import Budget
from pgmgnn.sampling.fixed_points import Propagation, settle, sweep_seconds
from pgmgnn.sampling.growth import Growth
from pgmgnn.sampling.target import Singles

HEAVY = 6.0  # nats below the heaviest mode, past which a mode does not matter

_SAME = 0.05  # Beliefs this near to a mode's are on their way to it.
_DISTINCT = 0.2  # A new mode differs from each other by this much, in some state.
_SHARP = 0.85  # the share of the variables at which two draws from such a mode agree
_PULL = 4.0  # nats, by which a start's messages favour its state
_NOISES = (0.01, 1.0, 0.01, 0.2)  # Starts are grown at these temperatures in turn.
_HUB_DEGREE = 4  # times the median
_MOST_HUBS = 4
_FEW_LABELS = 5  # With no more than this, every pair of labels is exchanged.
_PATIENCE = 8  # starts with nothing new, for each of the first few modes
_MOST_NUMBERS = 2**26  # in the messages of all modes
_MOST_MODES = 256
# The search goes on past its usual share while it is neither done nor hopeless.
_USUAL_SHARE = 0.05
_WORTH_GOING_ON = (0.02, 0.75)  # as shares of the weight that is unconfirmed


@dataclass(eq=False)
class Mode:
    messages: Singles
    beliefs: Floats  # (states,)
    local_log_z: Floats  # (variables,) each one's part of Bethe's estimate
    log_z: float
    values: Ints  # each variable's likeliest
    score: float  # of those values
    family: int

    @property
    def is_sharp(self) -> bool:
        """Whether it lies close round one possible state, where Bethe's estimate is reliable."""
        agreement = float(self.beliefs @ self.beliefs) / len(self.values)
        return self.score > -np.inf and agreement > _SHARP


class Modes(NamedTuple):
    found: list[Mode]  # the heaviest first
    unconfirmed: float  # the share of the weight that the search cannot vouch for
    is_unique: bool  # Every start led to the one mode.
    untried: list[Ints]  # relabellings of heavy modes that there was no time to follow
    is_cut_short: bool  # There was no time for even the first starts.

    @property
    def log_z(self) -> float:
        return float(logsumexp([mode.log_z for mode in self.found]))

    def heavy(self) -> list[Mode]:
        return [mode for mode in self.found if mode.log_z > self.found[0].log_z - HEAVY]


def are_typical(core: Factors, states: Ints, of_modes: Iterable[Floats]) -> Flags:
    """Whether each state (count, variables) could be a draw from one of these marginals."""
    chosen = core.state_start[:-1] + states
    is_typical = np.zeros(len(states), bool)
    for marginals in of_modes:
        # Both count the variables at which a draw from the mode would differ from a given state.
        expected = max(core.num_variables - float(marginals @ marginals), 0)
        differences = (1 - marginals[chosen]).sum(axis=1)
        is_typical |= differences <= 1.5 * expected + 3 * np.sqrt(expected) + 1.5
    return is_typical


def doubts(core: Factors, modes: Modes) -> Floats:
    """For each state, how far modes that were not found may move its probability.

    Those are taken to be like the rivals that were found. Each connected region in which a rival
    differs from the heaviest mode counts in full, unless it loses more than chance would explain.
    """
    doubt = np.zeros(len(core.unary))
    if not modes.unconfirmed:
        return doubt
    for values in modes.untried:
        states = core.state_start[:-1] + values
        doubt[states] = np.maximum(doubt[states], 1 - modes.found[0].beliefs[states])
    for rival in modes.found[1:]:
        gaps = np.abs(rival.beliefs - modes.found[0].beliefs)
        region = _regions(core, np.maximum.reduceat(gaps, core.state_start[:-1]) > _SAME)
        loss = np.bincount(region, modes.found[0].local_log_z - rival.local_log_z)
        plausibility = np.exp(-loss.clip(min=0) / np.sqrt(np.bincount(region).clip(min=1)))
        doubt = np.maximum(doubt, gaps * plausibility[region].repeat(core.cardinalities))
    return modes.unconfirmed * doubt


def bethe_mixture(bp: Propagation, modes: list[Mode], weights: Floats) -> Beliefs:
    """These modes' beliefs, with those of the factors if `bp` has them."""
    entries = np.zeros_like(bp.beliefs.entries)
    for mode, weight in zip(modes, weights, strict=True):
        if len(entries):
            entries += weight * read_out(bp.wiring, mode.messages.astype(float)).beliefs.entries
    return Beliefs(weights @ [mode.beliefs for mode in modes], entries)


def _regions(core: Factors, differs: Flags) -> Ints:
    """Label the connected sets of these variables, each with the variables next to it."""
    is_touched = np.logical_or.reduceat(differs[core.edge_variable], core.edge_start[:-1])
    edge_start = starts(core.arities[is_touched])
    members = core.edge_variable[is_touched[owners(core.edge_start)]]
    return components(core.num_variables, edge_start, members)


class ModeSearch:
    """The search on one core. BP from flat messages is its first mode, if that has settled."""

    def __init__(self, bp: Propagation, budget: Budget) -> None:
        self._wiring = bp.wiring
        self._core = bp.wiring.factors
        self._first_beliefs = bp.beliefs.states
        self._budget = budget
        self._random = np.random.default_rng([budget.seed, 3])
        self._degrees = np.bincount(self._core.edge_variable, minlength=self._core.num_variables)
        busiest = np.argsort(-self._degrees, kind="stable")[:_MOST_HUBS]
        self._hubs = busiest[self._degrees[busiest] >= _HUB_DEGREE * np.median(self._degrees)]
        self._finds: list[int] = []  # for each family, the starts that led to it
        self._outcomes: dict[bytes, Mode | None] = {}  # by the state that was followed
        self._starts = 0
        self._fewest_starts = int(
            np.clip(self._core.cardinalities[self._hubs[:1]].sum(), 1, _PATIENCE)
        )
        self._stale_starts = 0
        self._found: list[Mode] = []
        self._relabelled: list[tuple[float, Ints, Mode]] = []  # a score, its state and its source
        self._most_modes = int(np.clip(_MOST_NUMBERS // len(bp.messages), 2, _MOST_MODES))
        self._failures = int(not bp.is_settled)
        self._seconds = 0.0
        if bp.is_settled:
            self._finds[self._add(bp.messages, bp.beliefs.states).family] += 1

    def explore(self, guide: Floats | None, most_seconds: float) -> None:
        """Try the guide's beliefs, and then starts of its own.

        A model with many modes may take `most_seconds` of work. Others take a small share of that.
        """
        if guide is not None:
            self._follow(np.log(guide.clip(np.exp(-_PULL), 1)))
        seeds = self._seeds()
        while self._has_room():
            has_time = self._seconds < most_seconds
            if self._relabelled and has_time:
                self._follow_relabelled()
            elif self._needs_start(has_time, self._seconds < _USUAL_SHARE * most_seconds):
                self._follow_state(next(seeds))
            else:
                break

    def account_for(self, states: Ints, budget: Budget) -> None:
        """Start from each of these states (count, variables) that is typical of no known mode."""
        self._budget = budget
        for values in states.astype(np.int64):
            known = [mode.beliefs for mode in self._found]
            if self._has_room() and not are_typical(self._core, values[None], known)[0]:
                self._outcome(values)

    def modes(self) -> Modes:
        found = sorted(self._found, key=lambda mode: -mode.log_z)
        untried = [values for _, values, _ in self._relabelled]
        is_cut_short = self._starts < self._fewest_starts
        is_unique = len(found) == 1 and not (self._failures or untried or is_cut_short)
        return Modes(found, self._unconfirmed(), is_unique, untried, is_cut_short)

    def _has_room(self) -> bool:
        return self._budget.remaining() > 0 and len(self._found) < self._most_modes

    def _seeds(self) -> Iterator[Ints]:
        """States grown from each value of each hub, and then of random variables."""
        growth = Growth(self._wiring)
        core = self._core
        noises = itertools.cycle(_NOISES)
        while True:
            for root in [*self._hubs.tolist(), int(self._random.integers(core.num_variables))]:
                beliefs = self._first_beliefs[core.state_start[root] : core.state_start[root + 1]]
                for value in np.argsort(beliefs, kind="stable").tolist():
                    self._seconds += sweep_seconds(self._wiring)
                    yield growth.from_seed(root, value, next(noises), self._random)
            next(noises)  # so that a value does not meet the same noise in each turn

    def _needs_start(self, has_time: bool, is_within_usual_share: bool) -> bool:
        if self._starts < self._fewest_starts:
            return True
        if not has_time:
            return False
        if self._starts < self._core.cardinalities[self._hubs].sum():
            return True
        if self._stale_starts >= _PATIENCE * min(max(len(self._found), 1), 3):
            return False
        if is_within_usual_share:
            return True
        if len(self._found) < 2:
            return False
        lowest, highest = _WORTH_GOING_ON
        unconfirmed = self._unconfirmed()
        return lowest < unconfirmed and (unconfirmed < highest or self._starts < len(_NOISES))

    def _unconfirmed(self) -> float:
        if not self._found:
            return 1.0
        waiting = {source.family for _, _, source in self._relabelled}
        is_open = [self._finds[one.family] < 2 or one.family in waiting for one in self._found]
        return float(softmax([mode.log_z for mode in self._found]) @ is_open)

    def _follow_state(self, values: Ints) -> None:
        known = len(self._found)
        mode = self._outcome(values)
        self._starts += mode is not None or self._budget.remaining() > 0
        self._stale_starts += 1
        if mode is not None:
            self._finds[mode.family] += 1
            if len(self._found) > known and self._is_heavy(mode):
                self._stale_starts = 0

    def _follow_relabelled(self) -> None:
        self._relabelled.sort(key=lambda candidate: candidate[0])
        score, values, source = self._relabelled.pop()
        mode = self._outcome(values)
        if mode is None and not self._budget.remaining():
            self._relabelled.append((score, values, source))
        if mode is not None and mode.family != source.family:
            absorbed = mode.family
            self._finds[source.family] += self._finds[absorbed]
            for member in self._found:
                if member.family == absorbed:
                    member.family = source.family

    def _follow(self, logits: Floats) -> Mode | None:
        """The mode that BP reaches from messages with these log values, if it reaches one."""
        messages = logits[self._wiring.slot_state]
        beliefs, sweeps = settle(
            self._wiring, messages, lambda now: bool(self._nearest(now, _SAME)), self._budget
        )
        self._seconds += sweeps * sweep_seconds(self._wiring)
        if beliefs is None:
            self._failures += 1
            return None
        return self._nearest(beliefs, _DISTINCT) or self._add(messages, beliefs)

    def _outcome(self, values: Ints) -> Mode | None:
        key = values.tobytes()
        if key not in self._outcomes:
            logits = np.full(len(self._core.unary), -_PULL)
            logits[self._core.state_start[:-1] + values] = 0
            self._outcomes[key] = self._follow(logits)
        return self._outcomes[key]

    def _nearest(self, beliefs: Floats, within: float) -> Mode | None:
        close = (mode for mode in self._found if np.abs(mode.beliefs - beliefs).max() < within)
        return next(close, None)

    def _is_heavy(self, mode: Mode) -> bool:
        return mode.log_z > max(other.log_z for other in self._found) - HEAVY

    def _add(self, messages: Floats, beliefs: Floats) -> Mode:
        core = self._core
        local_log_z = read_out(self._wiring, messages, corrected=False, with_factors=False).log_z
        values = best_unaries(core._replace(unary=beliefs))
        mode = Mode(
            messages.astype(np.float32),
            beliefs,
            local_log_z,
            core.constant + float(local_log_z.sum()),
            values,
            self._score(values),
            len(self._finds),
        )
        self._finds.append(0)
        self._found.append(mode)
        if self._is_heavy(mode):
            self._queue_relabellings(mode)
        return mode

    def _queue_relabellings(self, mode: Mode) -> None:
        """Queue the exchanges of two labels that change the score by no more than chance would."""
        cardinalities = self._core.cardinalities
        labels = range(cardinalities.max())
        pairs = list(itertools.combinations(labels, 2)) if len(labels) <= _FEW_LABELS else []
        counts = np.bincount(mode.values)
        if not pairs and counts.max() > len(mode.values) / 4:
            pairs = [(int(counts.argmax()), label) for label in labels]
        self._outcomes.setdefault(mode.values.tobytes(), mode)
        waiting = {values.tobytes() for _, values, _ in self._relabelled}
        for (first, second), kept in itertools.product(pairs, {(), tuple(self._hubs)}):
            moves = np.isin(mode.values, (first, second)) & (cardinalities > max(first, second))
            moves[list(kept)] = False
            values = np.where(moves, first + second - mode.values, mode.values)
            key = values.tobytes()
            if key in waiting or key in self._outcomes:
                continue
            score = self._score(values) if self._budget.remaining() else mode.score
            if score > mode.score - HEAVY - np.sqrt(moves.sum()) / 2:
                waiting.add(key)
                self._relabelled.append((score, values, mode))

    def _score(self, values: Ints) -> float:
        """The log score, as `Factors.log_score` has it, from strides that are already at hand."""
        core = self._core
        steps = values[core.edge_variable] * self._wiring.edge_stride
        terms = core.log_table[core.first_entries + np.add.reduceat(steps, core.edge_start[:-1])]
        self._seconds += 3e-5 + 8e-9 * len(steps)
        total = terms @ core.scale if core.is_shared else terms.sum()
        return float(core.constant + core.unary[core.state_start[:-1] + values].sum() + total)
