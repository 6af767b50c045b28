"""The plan that rows of evidence share: a tree of buckets, whose sizes depend on a row's gaps."""

from typing import NamedTuple

import numpy as np

from pgmgnn.methods.elimination.buckets import NO_VARIABLE, plan_buckets
from pgmgnn.model.arrays import Flags, Floats, Ints, owners, starts
from pgmgnn.model.factors import Factors
from pgmgnn.model.simplify.conditioning import Sources
from pgmgnn.runtime.compiled import kernel


class Tree(NamedTuple):
    """The tables are the factors, the unaries, and then each bucket's output.

    The last bucket has no variable. Its output is over the variables that the order left out.
    """

    cardinalities: Ints  # (variables,)
    variable: Ints  # (buckets,)
    input_start: Ints  # (buckets + 1,)
    inputs: Ints  # tables
    scope_start: Ints  # (tables + 1,)
    scopes: Ints
    strides: Ints  # laid out like `scopes`; those of the outputs depend on the row
    value_start: Ints  # (tables + 1,) likewise
    is_wanted: Flags  # (tables,) whether the way down must give its marginals
    # (buckets,) Of a part that is cut off from the targets, it matters only whether it is possible.
    # A maximum tells that as well as a sum does, and needs no exp.
    is_cut_off: Flags
    # The first buckets may be the same in every row. These are their number and their outputs.
    num_known: int = 0
    known: Floats = np.zeros(0)


def plan_tree(factors: Factors, order: Ints, kept: Ints, wanted: Flags | None) -> Tree:
    """`wanted` marks the variables whose marginals are needed. None asks for the factors' too."""
    size = factors.num_variables
    with_unaries = factors._replace(
        edge_start=np.concatenate(
            [factors.edge_start, factors.edge_start[-1] + 1 + np.arange(size)]
        ),
        edge_variable=np.concatenate([factors.edge_variable, np.arange(size)]),
    )
    buckets = plan_buckets(with_unaries, order)
    first_output = with_unaries.num_factors
    num_edges = buckets.scope_start[first_output + len(order)]
    scope_start = np.append(
        buckets.scope_start[: first_output + len(order) + 1], num_edges + len(kept)
    )
    input_start = np.append(buckets.input_start[: len(order) + 1], len(buckets.inputs))

    own_starts = [factors.entry_start[:-1], len(factors.log_table) + factors.state_start]
    value_start = np.concatenate([*own_starts, np.zeros(len(order) + 1, np.int64)])
    value_start[first_output] += 1  # The row's constant lies between its unaries and the outputs.
    is_wanted = np.zeros(len(scope_start) - 1, bool)
    is_wanted[:first_output] = wanted is None
    if wanted is not None:
        is_wanted[factors.num_factors : first_output] = wanted
    _pass_flags_up(first_output + owners(input_start), buckets.inputs, is_wanted)
    is_cut_off = np.zeros(len(order) + 1, bool)
    if len(kept):
        part = factors.parts()
        is_cut_off[:-1] = (np.bincount(part[kept], minlength=size) == 0)[part[order]]
    return Tree(
        factors.cardinalities,
        np.append(order, NO_VARIABLE),
        input_start,
        buckets.inputs,
        scope_start,
        np.concatenate([buckets.scopes[:num_edges], kept]),
        np.concatenate([buckets.strides[:num_edges], np.zeros_like(kept)]),
        value_start,
        is_wanted,
        is_cut_off,
    )


def expected_cells(tree: Tree, gap_rates: Floats) -> Floats:
    """The cells of each clique, were each variable unobserved at its rate and on its own."""
    log_sizes = np.log(1 + gap_rates * (tree.cardinalities - 1))
    first_output = len(tree.is_wanted) - len(tree.variable)
    scope_start = tree.scope_start[first_output:]
    members = tree.scopes[scope_start[0] :]
    of_outputs = np.bincount(
        owners(starts(np.diff(scope_start))), log_sizes[members], len(tree.variable)
    )
    return np.exp(of_outputs + np.append(log_sizes[tree.variable[:-1]], 0))


def constant_buckets(tree: Tree, sources: Sources) -> Flags:
    """The buckets that no row's evidence reaches, and that the way down does not visit."""
    first_output = len(tree.is_wanted) - len(tree.variable)
    _, factor, value = sources.terms.T
    is_moved = np.isin(factor, sources.pins[:, 0])
    if len(sources.may_be_barren):
        is_moved |= sources.may_be_barren[factor]
    # The last of the row's own values is its constant, which lies in no table.
    is_moved &= value < tree.value_start[first_output] - 1
    varies = tree.is_wanted.copy()
    varies[tree.value_start[:first_output].searchsorted(value[is_moved], side="right") - 1] = True
    varies[owners(tree.scope_start)[np.isin(tree.scopes, sources.column_variable)]] = True
    _pass_flags_up(first_output + owners(tree.input_start), tree.inputs, varies)
    return ~varies[first_output:] & (tree.variable != NO_VARIABLE)


@kernel
def _pass_flags_up(outputs: Ints, inputs: Ints, flags: Flags) -> None:
    for at in range(len(inputs)):
        flags[outputs[at]] |= flags[inputs[at]]
