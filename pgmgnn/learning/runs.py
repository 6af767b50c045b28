"""Runs of a dynamic network as data. They may differ in length."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from pgmgnn.costs import COSTS
from pgmgnn.engines.frames import FrameRows, labels
from pgmgnn.errors import ImpossibleEvidenceError, TooLargeError
from pgmgnn.execution.strategy import Strategy
from pgmgnn.filtering.choice import first_filter
from pgmgnn.filtering.dense import DenseLayout, HiddenMarkovModel
from pgmgnn.filtering.smoothing import add_expected_counts
from pgmgnn.learning.data import Counter, Counts, Data, Term
from pgmgnn.learning.rows import Structure, observed_counts, terms_of
from pgmgnn.model.arrays import Floats, Ints, owners, starts
from pgmgnn.model.dynamic import MAX_VARIABLES, Template, step_of
from pgmgnn.model.named import Model
from pgmgnn.model.rows import GAP, Rows
from pgmgnn.runtime.budget import FIXED_WORK, Budget
from pgmgnn.runtime.memory import require_memory

_BYTES_PER_CELL = 24


class Series(NamedTuple):
    """The runs one after another, with a row for each step and a column for each plain name."""

    frame: pd.DataFrame
    run_start: Ints

    @staticmethod
    def of(given: pd.DataFrame | Sequence[pd.DataFrame]) -> "Series":
        """From a frame with a row for each run, a frame of steps, or a list of frames of steps."""
        if isinstance(given, pd.DataFrame):
            if any(step_of(column) >= 0 for column in given.columns):
                return _from_rows_of_runs(given)
            if given.index.nlevels == 1:
                return Series(given, starts([len(given)]))
            run_of = pd.factorize(given.index.droplevel(-1), use_na_sentinel=False)[0]
            return Series(given.iloc[run_of.argsort(kind="stable")], starts(np.bincount(run_of)))
        if not isinstance(given, Sequence) or not all(isinstance(x, pd.DataFrame) for x in given):
            raise TypeError(f"expected a DataFrame or a list of them, not {type(given).__name__}")
        frame = pd.concat(given, keys=range(len(given))) if given else pd.DataFrame()
        return Series(frame, starts([len(run) for run in given]))


def _from_rows_of_runs(frame: pd.DataFrame) -> Series:
    columns: dict[Hashable, dict[int, int]] = defaultdict(dict)
    for place, column in enumerate(frame.columns):
        if (step := step_of(column)) < 0:
            raise ValueError(f"in the columns: {column!r} is no (name, step), as the others are")
        if columns[column[0]].setdefault(step, place) != place:
            raise ValueError(f"in the columns: variable {column!r} is named twice")
    length = 1 + max(max(own) for own in columns.values())
    if length > MAX_VARIABLES:
        raise TooLargeError(f"{length:,} steps are past the limit of {MAX_VARIABLES:,}")
    require_memory(_BYTES_PER_CELL * len(frame) * length * (2 + len(columns)), "reading the runs")

    cells = []
    for own in columns.values():
        block = pd.DataFrame(frame.iloc[:, list(own.values())].to_numpy(), columns=list(own))
        cells.append(block.reindex(columns=range(length)).to_numpy().ravel())
    index = pd.MultiIndex.from_product([frame.index.to_flat_index(), range(length)])
    steps = pd.DataFrame(dict(enumerate(cells)), index).set_axis(labels(columns), axis=1)
    return Series(steps, length * np.arange(len(frame) + 1))


@dataclass(frozen=True, eq=False)
class Runs:
    template: Template
    index: pd.Index
    values: Ints  # (steps, variables) with GAP where unobserved
    spans: Ints  # (runs, 2) from a run's first step to the end of its last with a finding

    @staticmethod
    def of(template: Template, series: Series) -> "Runs":
        rows = FrameRows(series.frame, Model(template.domain, template.unrolled(1).factors)).rows
        values = np.full((rows.size, template.width), GAP)
        values[:, rows.variables] = rows.values
        filled = np.flatnonzero((values != GAP).any(axis=1))
        first = series.run_start[:-1]
        ends = first.copy()
        np.maximum.at(ends, owners(series.run_start)[filled], filled + 1)
        return Runs(template, series.frame.index, values, np.c_[first, ends][ends > first])

    def data(self, strategy: Strategy, budget: Budget) -> Data:
        """It raises `TimeoutError` if the deadline passes."""
        template = self.template
        terms: list[Term]
        if DenseLayout.size_of(template) <= COSTS.most_dense_learning:
            layout = DenseLayout.of(template)
            states = np.where(self.values == GAP, GAP, self.values + layout.state_start[:-1])
            terms = [_DenseRuns(self, layout, states)]
        else:
            terms = self.unrolled_terms(self.spans, budget)

        # Each step is a row of the two slices. A run's first step fills only the first slice.
        width = template.width
        pairs = np.c_[np.roll(self.values, 1, axis=0), self.values]
        pairs[self.spans[:, 0]] = GAP
        pairs[self.spans[:, 0], :width] = self.values[self.spans[:, 0]]
        factors = template.two_slices.factors
        rows = Rows.of(np.arange(2 * width), pairs)
        is_seen = observed_counts(factors, np.ones(2 * width, bool), rows, budget) > 0
        return Data(terms, float(np.diff(self.spans).sum()), is_seen, False, strategy)

    def unrolled_terms(self, spans: Ints, budget: Budget) -> list[Term]:
        """Runs of like length are rows on one unrolled network, which has the template's tables."""
        lengths = spans[:, 1] - spans[:, 0]
        groups = np.ceil(np.log2(np.maximum(lengths, 2)))
        terms = []
        for group in np.unique(groups):
            own = spans[groups == group]
            steps = own[:, :1] + np.arange(max(lengths[groups == group].max(), 2))
            cells = self.values.take(steps, axis=0, mode="clip")
            cells[steps >= own[:, 1:]] = GAP
            model = self.template.unrolled(steps.shape[1])
            rows = Rows.of(np.arange(len(model.domain)), cells.reshape(len(own), -1))
            terms += terms_of(Structure(model.factors, model.child), rows, budget)[0]
        return terms

    def impossible(self, strategy: Strategy) -> ImpossibleEvidenceError:
        """The error that names the first impossible step."""
        start = first_filter(self.template, strategy, seed=0)
        for first, end in self.spans:
            current = start
            for step in range(first, end):
                try:
                    current = current.step(self.values[step])[0]
                except ImpossibleEvidenceError:
                    name = self.index[step : step + 1].tolist()[0]
                    return ImpossibleEvidenceError(
                        f"row {name!r} has probability zero, given the steps before it"
                    )
        return ImpossibleEvidenceError()


@dataclass(frozen=True, eq=False)
class _DenseRuns:
    runs: Runs
    layout: DenseLayout
    states: Ints

    @property
    def size(self) -> int:
        return len(self.runs.spans)

    def counter(self, log_table: Floats, strategy: Strategy) -> Counter:
        model = HiddenMarkovModel(*map(np.exp, self.layout.filled(log_table)))

        def count(chosen: Ints, budget: Budget) -> Counts:
            spans = self.runs.spans[chosen]
            cells = int(np.diff(spans).max()) * len(model.start)
            require_memory(_BYTES_PER_CELL * cells, "smoothing the longest run")
            counts = HiddenMarkovModel(*map(np.zeros_like, model))
            log_score = add_expected_counts(model, self.states, spans, counts)
            if not np.isnan(log_score):
                counts = counts._replace(move=counts.move * model.move)
                return Counts(log_score, self.layout.pooled(counts, len(log_table)))
            # A probability underflowed, or a run is impossible. Elimination in logs can tell.
            total = Counts(0.0, np.zeros(len(log_table)))
            for term in self.runs.unrolled_terms(spans, FIXED_WORK):
                total = total.plus(term.counter(log_table, strategy)(np.arange(term.size), budget))
            return total

        return count
