"""Dynamic Bayesian networks: two slices, of which the second repeats."""

import numbers
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pgmgnn.errors import TooLargeError
from pgmgnn.model.arrays import Flags, Ints, grouped, starts
from pgmgnn.model.building import build
from pgmgnn.model.checks import MAX_STATES
from pgmgnn.model.domain import Domain
from pgmgnn.model.factors import Factors
from pgmgnn.model.named import Model, Parameter

MAX_VARIABLES = 5_000_000


@dataclass(frozen=True, eq=False)
class Template:
    """A network that repeats its second slice for ever.

    `two_slices` has the variables of slice 0 and then those of slice 1. Factor i is the CPD of
    variable i, with the child first in its scope. A CPD that serves both slices has one table.
    """

    names: list[Hashable]
    two_slices: Model

    @property
    def width(self) -> int:
        return len(self.names)

    @cached_property
    def domain(self) -> Domain:
        """The variables of one step, by their plain names."""
        both = self.two_slices.domain
        states = [both.states(position) for position in range(self.width)]
        return Domain(both.cardinalities[: self.width], self.names, states)

    @cached_property
    def interface(self) -> Flags:
        """Which of a step's variables have a child in the next step."""
        factors = self.two_slices.factors
        members = factors.edge_variable[factors.edge_start[self.width] :]
        return np.isin(np.arange(self.width), members)

    def steps_to_reach(self, variables: Iterable[object]) -> int:
        """The steps that hold all these variables. Whatever is no (name, t) is passed over."""
        return 1 + max(0, max(map(step_of, variables), default=0))

    def unrolled(self, steps: int) -> Model:
        """The Bayesian network of this many steps, which stores each table once."""
        if not isinstance(steps, numbers.Integral) or isinstance(steps, bool) or steps < 1:
            raise ValueError(f"steps must be a whole number, 1 or more, not {steps!r}")
        factors = self.two_slices.factors
        width = self.width
        if steps * width > MAX_VARIABLES or steps * len(factors.unary) > 2 * MAX_STATES:
            raise TooLargeError(
                f"{steps:,} steps are past the limit of {MAX_VARIABLES:,} variables "
                f"and {MAX_STATES:,} states"
            )
        cpds = np.concatenate([np.arange(width), np.tile(np.arange(width, 2 * width), steps - 1)])
        first, later = np.split(factors.edge_variable, [factors.edge_start[width]])
        members = np.concatenate([first, (later + width * np.arange(steps - 1)[:, None]).ravel()])
        sizes = factors.cardinalities[cpds]
        table_of = factors.per_factor(np.arange(len(factors.entry_start) - 1))[cpds]
        # The tables of slice 0 come first, so a single step can drop the others.
        entry_start = factors.entry_start[: table_of.max() + 2]
        whole = Factors(
            starts(sizes),
            np.zeros(sizes.sum()),
            starts(factors.arities[cpds]),
            members,
            entry_start,
            factors.log_table[: entry_start[-1]],
            table_of=table_of,
            scale=np.ones(len(cpds)),
        )
        names = list(zip(self.names * steps, np.arange(steps).repeat(width).tolist(), strict=True))
        states = [self.domain.states(position) for position in range(width)] * steps
        start, users = grouped(table_of, len(entry_start) - 1)
        tied = tuple(
            Parameter(own, size, is_tied=True)
            for own, size in zip(np.split(users, start[1:-1]), np.diff(entry_start), strict=True)
        )
        return Model(Domain(sizes, names, states), whole, np.arange(len(cpds)), parameters=tied)

    def parts(self) -> Ints:
        """For each of a step's variables, the number of its connected part."""
        from pgmgnn.model.union_find import components  # Reading a model should not load numba.

        factors = self.two_slices.factors
        return components(self.width, factors.edge_start, factors.edge_variable % self.width)

    def part(self, variables: Ints) -> "Template":
        """The network of these variables, in rising order. No arrow may join them to another."""
        both = np.append(variables, variables + self.width)
        factors = self.two_slices.factors
        scopes = [both.searchsorted(factors.scope(cpd)).tolist() for cpd in both.tolist()]
        tables = [factors.table(cpd) for cpd in both.tolist()]
        two_slices = build(
            Domain(factors.cardinalities[both]), scopes, tables, np.arange(len(both))
        )
        return Template(list(range(len(variables))), two_slices)

    def with_log_table(self, log_table: np.ndarray) -> "Template":
        factors = self.two_slices.factors._replace(log_table=log_table)
        return Template(self.names, replace(self.two_slices, factors=factors))

    def with_joint_of(self, variables: Ints) -> "Template":
        """The same network with one more variable, whose state is the joint state of these."""
        width = self.width
        factors = self.two_slices.factors
        size = int(self.domain.cardinalities[variables].prod())
        identity = np.where(np.eye(size, dtype=bool), 0.0, -np.inf)
        scopes = []
        tables = []
        for step in range(2):
            for cpd in range(step * width, (step + 1) * width):
                scope = factors.scope(cpd)
                scopes.append((scope + (scope >= width)).tolist())
                tables.append(factors.table(cpd))
            scopes.append((step * (width + 1) + np.append(width, variables)).tolist())
            tables.append(identity)
        sizes = np.tile(np.append(self.domain.cardinalities, size), 2)
        two_slices = build(Domain(sizes), scopes, tables, np.arange(len(sizes)))
        return Template(list(range(width + 1)), two_slices)


def step_of(variable: object) -> int:
    """The t of a (name, t), or of one of pgmpy's dynamic nodes. Anything else gets -1."""
    if type(variable) is tuple and len(variable) == 2 and type(variable[1]) is int:
        return variable[1]  # The general tests below take ten times as long.
    if hasattr(variable, "time_slice"):
        return int(variable.time_slice)
    is_pair = isinstance(variable, tuple) and len(variable) == 2
    if is_pair and isinstance(step := variable[1], numbers.Integral):  # type: ignore[index]
        return int(step)
    return -1
