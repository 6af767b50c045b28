"""Looking for the modes that annealing may pass by, as the fixed points of BP from many starts.

A start is a state that was grown from one value of one variable, or a heavy mode with two labels
exchanged. Modes that such exchanges link form a *family*. The search cannot know what it has not
found, so it takes Good and Turing's estimate: the weight of the families that turned up only once.

A *switch* is a variable with more factors than half the number of variables, and far more than most
have. BP blurs its values together, so it stays clamped, and each of its values has its own modes.
"""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.model.cells import best_unaries
from pgmgnn.propagation.bethe import read_out
from pgmgnn.propagation.wiring import Wiring
from pgmgnn.runtime.budget import Budget
from pgmgnn.sampling.fixed_points import Propagation, settle, sweep_seconds
from pgmgnn.sampling.growth import Growth
from pgmgnn.sampling.modes import HEAVY, SAME, Mode, Modes, are_typical

_DISTINCT = 0.2  # A new mode differs from each other by this much, in some state.
_PULL = 4.0  # nats, by which a start's messages favour its state
_CLAMP = 1e9  # nats
_NOISES = (0.01, 1.0, 0.01, 0.2)  # Starts are grown at these temperatures in turn.
_HUB_DEGREE = 4  # times the median
_MOST_HUBS = 4
_FEW_LABELS = 5  # With no more than this, every pair of labels is exchanged.
_PATIENCE = 8  # starts with nothing new, for each of the first few modes
_FEW_FAMILIES = 3  # With more, some are taken to be missing however often the others turn up.
_MOST_NUMBERS = 2**26  # in the messages of all modes
_MOST_MODES = 256
# The search goes on past its usual share of the work while it is neither done nor hopeless. These
# are shares of the weight that is unconfirmed.
_USUAL_SHARE = 0.05
_DONE = 0.05
_HOPELESS = 0.75


class ModeSearch:
    """The search on one core. BP from flat messages is its first mode, if that has settled."""

    def __init__(self, bp: Propagation, budget: Budget) -> None:
        self._wiring = bp.wiring
        self._core = core = bp.wiring.factors
        self._first_beliefs = bp.beliefs.states
        self._budget = budget
        self._random = np.random.default_rng([budget.seed, 3])
        degrees = np.bincount(core.edge_variable, minlength=core.num_variables)
        busiest = np.argsort(-degrees, kind="stable")[:_MOST_HUBS]
        self._hubs = busiest[degrees[busiest] >= _HUB_DEGREE * np.median(degrees)]
        is_switch = len(self._hubs) > 0 and degrees[self._hubs[0]] > core.num_variables / 2
        self._switch = int(self._hubs[0]) if is_switch else None
        self._fewest_starts = int(core.cardinalities[self._hubs[0]]) if is_switch else 1
        self._most_modes = int(np.clip(_MOST_NUMBERS // len(bp.messages), 2, _MOST_MODES))

        self._found: list[Mode] = []
        self._finds: list[int] = []  # for each family, the starts that led to it
        self._outcomes: dict[bytes, Mode | None] = {}  # by the state that was followed
        self._relabelled: list[tuple[float, Ints, Mode]] = []  # a score, its state and its source
        self._starts = 0
        self._stale_starts = 0
        self._failures = int(not bp.is_settled)
        self._seconds = 0.0
        if bp.is_settled and self._switch is None:
            self._count(self._add_fixed_point(bp.wiring, bp.messages, bp.beliefs.states))

    def explore(self, guide: Floats | None, most_seconds: float) -> None:
        """Try the guide's beliefs, and then starts of its own.

        A model with many modes may take `most_seconds` of work. Others take a small share of that.
        """
        if guide is not None:
            self._follow(np.log(guide.clip(np.exp(-_PULL), 1)))
        seeds = self._seeds()
        while self._has_room():
            has_time = self._seconds < most_seconds
            if self._starts < self._fewest_starts and (has_time or self._starts < _PATIENCE):
                self._start_from(next(seeds))
            elif has_time and self._relabelled:
                self._follow_relabelled()
            elif has_time and self._needs_start(self._seconds < _USUAL_SHARE * most_seconds):
                self._start_from(next(seeds))
            else:
                break
        self._add_peaks()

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
        """States grown from each value of each hub, and then of a random variable, and so on."""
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

    def _needs_start(self, is_within_usual_share: bool) -> bool:
        if self._starts < self._core.cardinalities[self._hubs].sum():
            return True
        if self._stale_starts >= _PATIENCE * min(max(len(self._found), 1), 3):
            return False
        if is_within_usual_share:
            return True
        if len(self._found) < 2:
            return False
        unconfirmed = self._unconfirmed()
        return unconfirmed > _DONE and (unconfirmed < _HOPELESS or self._starts < len(_NOISES))

    def _unconfirmed(self) -> float:
        if not self._found or self._starts < self._fewest_starts:
            return 1.0
        waiting = {source.family for _, _, source in self._relabelled}
        is_open = [self._finds[one.family] < 2 or one.family in waiting for one in self._found]
        share = softmax([mode.log_z for mode in self._found]) @ is_open
        families = len({mode.family for mode in self._found if self._is_heavy(mode)})
        return min(float(share) + max(families - _FEW_FAMILIES, 0) / (2 * self._starts), 1.0)

    def _start_from(self, values: Ints) -> None:
        known = len(self._found)
        if self._switch is not None and self._starts < self._fewest_starts:
            flat = np.zeros(len(self._core.unary))
            self._count(self._follow(flat, self._clamped(values)))
        mode = self._outcome(values)
        if mode is None and not self._budget.remaining():
            return
        self._starts += 1
        self._count(mode)
        is_news = any(self._is_heavy(new) for new in self._found[known:])
        self._stale_starts = 0 if is_news else self._stale_starts + 1

    def _count(self, mode: Mode | None) -> None:
        if mode is not None:
            self._finds[mode.family] += 1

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

    def _outcome(self, values: Ints) -> Mode | None:
        key = values.tobytes()
        if key not in self._outcomes:
            self._outcomes[key] = self._follow(_PULL * (self._certain(values) - 1))
        return self._outcomes[key]

    def _follow(self, logits: Floats, wiring: Wiring | None = None) -> Mode | None:
        """The mode that BP reaches from messages with these log values, if it reaches one."""
        wiring = wiring or self._clamped(best_unaries(self._core._replace(unary=logits)))
        messages = logits[wiring.slot_state]
        beliefs, sweeps = settle(
            wiring, messages, lambda now: self._nearest(now, SAME) is not None, self._budget
        )
        self._seconds += sweeps * sweep_seconds(wiring)
        if beliefs is None:
            self._failures += 1
            return None
        return self._nearest(beliefs, _DISTINCT) or self._add_fixed_point(wiring, messages, beliefs)

    def _clamped(self, values: Ints) -> Wiring:
        """The wiring, with any switch held where this state has it."""
        if self._switch is None:
            return self._wiring
        states = self._core.states_of(np.array([self._switch]))
        unary = self._core.unary.copy()
        unary[np.delete(states, values[self._switch])] -= _CLAMP
        return self._wiring._replace(factors=self._core._replace(unary=unary))

    def _add_peaks(self) -> None:
        """Add the lowest and the highest state, if either is heavy alone and no mode is near it.

        A reward for unanimity can make a peak so narrow that BP slides off it.
        """
        core = self._core
        for values in np.zeros(core.num_variables, np.int64), core.cardinalities - 1:
            score = self._score(values)
            certain = self._certain(values)
            if not self._found or score < max(mode.log_z for mode in self._found) - HEAVY / 2:
                continue
            if all(np.mean(mode.beliefs[certain > 0]) < 1 - _DISTINCT for mode in self._found):
                messages = (10 * _PULL * (certain - 1))[self._wiring.slot_state]
                clamped = core._replace(unary=core.unary + _CLAMP * (certain - 1))
                peak = self._add(self._wiring._replace(factors=clamped), messages, certain)
                self._finds[peak.family] = 2  # Chance had no part in finding it.

    def _certain(self, values: Ints) -> Floats:
        """The marginals of one state."""
        marginals = np.zeros(len(self._core.unary))
        marginals[self._core.state_start[:-1] + values] = 1
        return marginals

    def _nearest(self, beliefs: Floats, within: float) -> Mode | None:
        close = (mode for mode in self._found if np.abs(mode.beliefs - beliefs).max() < within)
        return next(close, None)

    def _is_heavy(self, mode: Mode) -> bool:
        return mode.log_z > max(other.log_z for other in self._found) - HEAVY

    def _add_fixed_point(self, wiring: Wiring, messages: Floats, beliefs: Floats) -> Mode:
        mode = self._add(wiring, messages, beliefs)
        if self._is_heavy(mode):
            self._queue_relabellings(mode)
        return mode

    def _add(self, wiring: Wiring, messages: Floats, beliefs: Floats) -> Mode:
        local_log_z = read_out(wiring, messages, corrected=False, with_factors=False).log_z
        values = best_unaries(self._core._replace(unary=beliefs))
        mode = Mode(
            wiring,
            messages.astype(np.float32),
            beliefs,
            local_log_z,
            self._core.constant + float(local_log_z.sum()),
            values,
            self._score(values),
            family=len(self._finds),
        )
        self._finds.append(0)
        self._found.append(mode)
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
            if key in waiting or self._outcomes.get(key) is mode:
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
