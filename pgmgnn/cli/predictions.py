"""The table that `pgmgnn predict` gives, made a block of rows at a time."""

import warnings
from collections.abc import Generator, Hashable
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pgmgnn.cli.rows import Block, Rows
from pgmgnn.engines.engine import Engine
from pgmgnn.execution.progress import Progress, expect_a_wait
from pgmgnn.runtime.budget import Budget


@dataclass(frozen=True)
class Request:
    """What the user has asked about each row."""

    targets: list[Hashable] | None
    probabilities: bool
    log_likelihood: bool
    error: bool
    max_error: float | None
    time_limit: float | None


def answers(engine: Engine, rows: Rows, request: Request) -> Generator[pd.DataFrame, None, None]:
    """The answer to each block. Each gets a share of the time limit, in proportion to its rows."""
    budget = Budget.starting_now(request.time_limit)
    rows_left = rows.num_rows
    doubts = _Doubts(names_lines=rows.num_blocks > 1)
    # The engine counts the rows of a single block itself, and more finely.
    progress = Progress(True, rows.num_rows)
    with progress if rows.num_blocks > 1 else nullcontext():
        expect_a_wait()
        for block in rows:
            size = len(block.cases)
            with warnings.catch_warnings(record=True) as caught:
                table = _answer(engine, block, request, budget.share(size / max(rows_left, 1)))
            doubts.add(caught, block.cases.index)
            yield table
            rows_left -= size
            progress.advance(size)
    doubts.report()


def _answer(engine: Engine, block: Block, request: Request, budget: Budget) -> pd.DataFrame:
    if request.log_likelihood:
        scores = _scores(engine, block.cases, request, budget.share(1 / 2))
        possible = block.cases[scores["log_likelihood"] > -np.inf]
        table = _predictions(engine, possible, request, budget)
        if not request.probabilities:
            table = table.astype(object)  # A gap would turn the state 1 into 1.0.
        for name in set(scores.columns) & set(table.columns):
            raise ValueError(f"--log-likelihood: the answer already has a column {name!r}")
        table = pd.concat([table.reindex(scores.index), scores], axis=1)
    else:
        table = _predictions(engine, block.cases, request, budget)
    return _with_kept_columns(table, block, request)


def _predictions(
    engine: Engine, cases: pd.DataFrame, request: Request, budget: Budget
) -> pd.DataFrame:
    if request.probabilities:
        return engine.predict_probability(
            cases,
            variables=request.targets,
            time_limit=_seconds(budget),
            max_error=request.max_error,
            error=request.error,
        )
    # A joint state has no error, so `max_error` is then for the log-likelihood alone.
    max_error = request.max_error if request.targets else None
    return engine.predict(
        cases, variables=request.targets, time_limit=_seconds(budget), max_error=max_error
    )


def _scores(engine: Engine, cases: pd.DataFrame, request: Request, budget: Budget) -> pd.DataFrame:
    values = engine.log_likelihood(cases, time_limit=_seconds(budget), max_error=request.max_error)
    scores = pd.DataFrame({"log_likelihood": values.to_numpy()}, cases.index)
    if request.error:
        errors = 0.0 if values.attrs["exact"] else values.attrs.get("error")
        if errors is None:
            raise ValueError("--error: this engine has no estimate of its error in a likelihood")
        scores["log_likelihood_error"] = errors
    return scores


def _with_kept_columns(table: pd.DataFrame, block: Block, request: Request) -> pd.DataFrame:
    answered = set(map(str, table.columns))
    variables = set() if request.probabilities else set(map(str, block.cases.columns))
    for name in block.kept.columns:
        # A kept variable that the answer holds too comes once. Any other clash would lose a column.
        if name in answered and name not in variables:
            raise ValueError(f"--keep {name}: the answer has a column of that name")
    others = [name for name in block.kept.columns if name not in answered]
    return pd.concat([block.kept[others], table], axis=1) if others else table


def _seconds(budget: Budget) -> float | None:
    return budget.remaining() if budget.is_timed else None


class _Doubts:
    """The engine's warnings, gathered so that a long file gives one of each kind."""

    def __init__(self, names_lines: bool) -> None:
        self._names_lines = names_lines
        self._first: dict[type[Warning], str] = {}
        self._repeats: dict[type[Warning], int] = {}

    def add(self, caught: list[warnings.WarningMessage], lines: pd.Index) -> None:
        for kind, message in {one.category: one.message for one in caught}.items():
            place = f"in lines {lines[0]} to {lines[-1]}: " if self._names_lines else ""
            self._first.setdefault(kind, f"{place}{message}")
            self._repeats[kind] = self._repeats.get(kind, -1) + 1

    def report(self) -> None:
        for kind, message in self._first.items():
            if repeats := self._repeats[kind]:
                message += f" (and likewise in {repeats} later blocks of rows)"
            warnings.warn(message, kind, stacklevel=1)
