"""Driving one set of chains through its share of the work or the time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmgnn.methods.sampling.chains import Chains, Singles, Tally, no_tally, start_chains
from pgmgnn.methods.sampling.collapsed import new_messages, run_collapsed
from pgmgnn.methods.sampling.gibbs import run_sweeps, workspace_for
from pgmgnn.methods.sampling.ladder import temperatures
from pgmgnn.methods.sampling.plan import SWEEPS_PER_COUNT, Plan
from pgmgnn.methods.sampling.sites import run_sites
from pgmgnn.methods.sampling.trees import as_wide_factors
from pgmgnn.model.arrays import Floats, Ints, owners
from pgmgnn.model.factors import Beliefs
from pgmgnn.runtime.budget import Budget, now
from pgmgnn.runtime.simd import LANES, lane_array

COLD = np.ones(LANES)  # a ladder with every chain at the model's own temperature

# One call of the kernel does this much work at most, and few enough sweeps for sums in float32.
_SLICE_SECONDS = 0.02
_SLICE_SWEEPS = 500


class Stage(NamedTuple):
    """What some sweeps at fixed temperatures found."""

    states: Floats  # (states, counted chains) each one's marginals
    entries: Floats  # (entries,) of those chains together
    scores: Floats  # (sweeps, 2, LANES)
    rejection: Floats  # (LANES - 1,) of swaps
    draws: Ints  # (moments, counted chains, variables), in the smallest type that fits

    @property
    def beliefs(self) -> Beliefs:
        return Beliefs(self.states.mean(axis=1), self.entries)


class Allowance(NamedTuple):
    sweeps: int  # in all; with a deadline this is only a forecast
    budget: Budget
    # Each stage needs a few sweeps, however late it is. Once this has run out too, none starts.
    grace: Budget


def new_sampler(plan: Plan, allowance: Allowance, random: np.random.Generator) -> "Sampler":
    kind = Sampler if plan.trees is None else CollapsedSampler
    return kind(plan, allowance, random)


class Sampler:
    """Chains that redraw blocks. Any sweep raises `TimeoutError` once the grace has run out."""

    def __init__(self, plan: Plan, allowance: Allowance, random: np.random.Generator) -> None:
        self.target = plan.target
        self.cycle = plan.cycle
        self._with_factors = plan.with_factors
        self.sweeps, self.budget, self._grace = allowance
        self.random = random
        self.chains = start_chains(self.target, random)
        self.is_sampled = np.ones(len(self.target.log_states), bool)  # and not summed out
        self.share_left = 1.0
        self._workspace = workspace_for(self.target, self.cycle.blocks)
        self._done = int(random.integers(self.cycle.sweeps))
        self._pace = self.cycle.seconds

    @property
    def uniform_log_z(self) -> float:
        """log Z at beta = 0."""
        return self.target.constant - float(self.target.log_states[~self.is_sampled].sum())

    def states(self) -> NDArray[np.int32]:
        """(variables, LANES) where the chains are."""
        return self.chains.values

    def sweep(
        self, betas: Floats, tally: Tally | None = None, offers: Floats | None = None
    ) -> Floats:
        """One sweep for each row of `betas` (sweeps, LANES). Returns the score after each."""
        tally = tally or no_tally()
        offers = np.zeros((2, LANES - 1)) if offers is None else offers
        scores = []
        size = self._slice_size()
        for first in range(0, len(betas), size):
            if not self._grace.has_time():
                raise TimeoutError
            began = now()
            levels = temperatures(self.target, betas[first : first + size])
            scores.append(self._advance(levels, tally, offers))
            self._done += len(levels)
            self._pace = (self._pace + (now() - began) / len(levels)) / 2
        return np.concatenate(scores)

    def anneal(self, share: float, beta_at: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
        """Take all chains along a schedule. Returns each sweep's betas and scores."""
        betas = []
        scores = []
        for progress in self.spend(share):
            betas.append(np.repeat(beta_at(progress)[:, None], LANES, axis=1))
            scores.append(self.sweep(betas[-1]))
        return np.concatenate(betas), np.concatenate(scores)

    def hold(
        self,
        share: float,
        ladder: Floats,
        counted: int = 0,
        draws: int = 0,
        lane_weight: Floats | None = None,
    ) -> Stage:
        """Stay at these temperatures, counting the marginals of the first `counted` chains.

        About `draws` states of those chains are kept, evenly spread in time.
        """
        target = self.target
        offers = np.zeros((2, LANES - 1))
        states = np.zeros((len(target.unary) if counted else 0, LANES))
        entries = np.zeros(len(target.log_table) if counted and self._with_factors else 0)
        weights = np.ones(counted) if lane_weight is None else lane_weight
        pauses = -(-draws // max(counted, 1))
        value_type = np.min_scalar_type(np.diff(target.state_start).max())
        kept = np.empty((pauses, counted, len(target.log_states)), value_type)
        num_kept = 0
        scores = []
        for progress in self.spend(share, pauses):
            tally = Tally(lane_array(len(states)), entries, weights)
            scores.append(self.sweep(np.tile(ladder, (len(progress), 1)), tally, offers))
            states += tally.states
            if num_kept + 1 <= progress[-1] * pauses:
                kept[num_kept] = self.states()[:, :counted].T
                num_kept += 1
        if counted:
            states /= np.add.reduceat(states, target.state_start[:-1])[owners(target.state_start)]
        if len(entries):
            sums = np.add.reduceat(entries, target.entry_start[:-1]) / target.uses
            entries /= sums.repeat(np.diff(target.entry_start))
        rejection = offers[1] / np.maximum(offers[0], 1)
        return Stage(
            states[:, :counted], entries, np.concatenate(scores), rejection, kept[:num_kept]
        )

    def spend(self, share: float, pauses: int = 1) -> Iterator[Floats]:
        """Slices of sweeps, as how far each takes this share. Together they free every variable."""
        budget = self.budget.share(min(1.0, share / self.share_left))
        self.share_left = max(self.share_left - share, 1e-9)
        planned = max(round(share * self.sweeps), pauses)
        done = 0
        progress = 0.0
        while progress < 1:
            left = budget.remaining() / self._pace if budget.is_timed else planned - done
            left = max(int(left), self.cycle.sweeps - done, 1)
            count = min(left, self._slice_size(), max(1, (done + left) // max(pauses, 1)))
            end = 1.0 if count == left else progress + (1 - progress) * count / left
            yield np.linspace(progress, end, count + 1)[1:]
            done += count
            progress = end

    def _advance(self, levels: Singles, tally: Tally, offers: Floats) -> Floats:
        return self._redraw_blocks(self.chains, levels, tally, offers)

    def _redraw_blocks(
        self, chains: Chains, levels: Singles, tally: Tally, offers: Floats
    ) -> Floats:
        if (blocks := self.cycle.blocks) is None:
            scratch = self._workspace.conditionals
            return run_sites(self.target, chains, scratch, self._done, levels, tally, offers)
        return run_sweeps(
            self.target, blocks, chains, self._workspace, self._done, levels, tally, offers
        )

    def _slice_size(self) -> int:
        return max(1, min(int(_SLICE_SECONDS / self.cycle.seconds), _SLICE_SWEEPS))


class CollapsedSampler(Sampler):
    """Chains of the outer variables alone. The inner ones are drawn in a copy, when needed."""

    def __init__(self, plan: Plan, allowance: Allowance, random: np.random.Generator) -> None:
        super().__init__(plan, allowance, random)
        assert plan.trees is not None
        self.is_sampled[plan.trees.inner] = False
        self._model = self.target, as_wide_factors(plan.trees, self.target), plan.trees
        self._messages = new_messages(self.target)
        self._copy = start_chains(self.target, random)
        self._cold = temperatures(self.target, COLD[None])

    def states(self) -> NDArray[np.int32]:
        self._complete(no_tally())
        return self._copy.values

    def _advance(self, levels: Singles, tally: Tally, offers: Floats) -> Floats:
        is_counting = len(tally.states) > 0
        size = SWEEPS_PER_COUNT if is_counting else len(levels)
        state = *self._model, self.chains, self._messages
        scores = []
        for first in range(0, len(levels), size):
            own = levels[first : first + size]
            scores.append(run_collapsed(*state, self._done + first, own, tally.states, offers))
            if is_counting:
                self._complete(tally)
        return np.concatenate(scores)

    def _complete(self, tally: Tally) -> None:
        self._copy.values[:] = self.chains.values
        self._redraw_blocks(self._copy, self._cold, tally, np.zeros((2, LANES - 1)))
