"""A model as a sequence of strips, each of which carries the frontier across one layer.

A *cut* holds the variables that have factors on both of its sides. Strip j lies between cuts j and
j + 1, and has the factors whose last variable is in layer j. It is a row of *sites*, one for each
variable of either cut or of the layer, in their order across the sweep. A factor stands at its last
site, and its other variables stay *open* until then. So a site has a *cell* for each joint state
of the open variables and its own, and a strip is a matrix product operator.
"""

from typing import NamedTuple

import numpy as np

from pgmgnn.methods.elimination.sweep import Sweep
from pgmgnn.model.arrays import Flags, Floats, Ints, grouped, owners, ranges, starts
from pgmgnn.model.factors import Beliefs, Factors
from pgmgnn.runtime.compiled import borrowing, kernel


class Layout(NamedTuple):
    """Where everything stands. It depends only on the model's structure."""

    site_start: Ints  # (strips + 1,)
    variable: Ints  # (sites,)
    size: Ints  # (sites,) the number of that variable's states
    in_cut: Flags  # (2, sites) whether it is in the cut before its strip, and in the cut after
    open_until: Ints  # (sites,) the site of its last factor in the strip, or its own
    factor_site: Ints  # (factors,)
    width: Floats  # (sites + 1,) the joint states of the variables that are open before each

    @staticmethod
    def of(factors: Factors, sweep: Sweep) -> "Layout":
        members = factors.edge_variable
        factor_strip = np.maximum.reduceat(sweep.layer[members], factors.edge_start[:-1])
        edge_strip = factor_strip.repeat(factors.arities)
        last = sweep.layer.copy()
        np.maximum.at(last, members, edge_strip)

        stays = last - sweep.layer + 1
        variable = owners(starts(stays))
        strip = ranges(sweep.layer, stays)
        order = np.lexsort((sweep.across[variable], strip))
        variable = variable[order]
        strip = strip[order]
        edge_site = order.argsort()[(starts(stays)[:-1] - sweep.layer)[members] + edge_strip]
        factor_site = np.maximum.reduceat(edge_site, factors.edge_start[:-1])
        open_until = np.arange(len(order))
        np.maximum.at(open_until, edge_site, factor_site.repeat(factors.arities))

        size = factors.cardinalities[variable]
        bits = np.log2(size)
        open_bits = np.cumsum(bits - np.bincount(open_until, bits, len(bits)))
        width = np.exp2(np.append(0, open_bits).clip(max=100)).round()
        in_cut = np.array([strip > sweep.layer[variable], strip < last[variable]])
        site_start = starts(np.bincount(strip))
        return Layout(site_start, variable, size, in_cut, open_until, factor_site, width)

    @property
    def widest_cut(self) -> int:
        return int(np.add.reduceat(self.in_cut[0], self.site_start[:-1], dtype=int).max())

    @property
    def num_cells(self) -> float:
        return float(self.width[:-1] @ self.size)


class Strips(NamedTuple):
    site_start: Ints
    variable: Ints
    size: Ints
    in_cut: Flags
    width: Ints
    cell_start: Ints  # (sites + 1,); in a site's cells, its own variable varies fastest
    target: Ints  # (cells,) the joint state of the variables that are open after the site
    weight: Floats  # (cells,) the product of its factors there, with the largest scaled to 1
    log_scale: float  # what that scaling took out, and the model's constant

    def cut_sites(self, strip: int, side: int) -> Ints:
        """Those of the cut before the strip (side 0), or of the cut after it (side 1)."""
        first, last = self.site_start[strip : strip + 2]
        return first + np.flatnonzero(self.in_cut[side, first:last])


class _Contents(NamedTuple):
    """For each site, the variables that are open before it, and its factors."""

    open_start: Ints
    open_variable: Ints
    factor_start: Ints
    factor: Ints

    @staticmethod
    def of(layout: Layout) -> "_Contents":
        sites = np.arange(len(layout.variable))
        spans = layout.open_until - sites
        open_start, opened = grouped(ranges(sites + 1, spans), len(sites) + 1)
        open_variable = layout.variable.repeat(spans)[opened]
        return _Contents(open_start, open_variable, *grouped(layout.factor_site, len(sites)))


def strips_of(factors: Factors, layout: Layout) -> Strips:
    """The strips of a model with a table for each factor.

    Half of a unary goes to each side of its variable's cuts, so that both passes spend their rank
    on the likely states.
    """
    width = layout.width.astype(np.int64)
    cell_start = starts(width[:-1] * layout.size)
    site = owners(cell_start)
    value = (np.arange(cell_start[-1]) - cell_start[site]) % layout.size[site]
    share = 1 - layout.in_cut.mean(axis=0)
    logs = share[site] * factors.unary[factors.state_start[layout.variable][site] + value]
    target = np.zeros(len(site), np.int64)
    strips = Strips(*layout[:4], width, cell_start, target, logs, factors.constant)
    _exchange(factors, strips, _Contents.of(layout), factors.log_table, logs, True)

    # A site with no possible cell gets weights of 0, and then the passes fail.
    peaks = np.maximum.reduceat(logs, cell_start[:-1]).clip(min=-1e300)
    weight = np.exp(logs - peaks[site])
    return strips._replace(weight=weight, log_scale=factors.constant + float(peaks.sum()))


def beliefs_of(factors: Factors, layout: Layout, strips: Strips, cells: Floats) -> Beliefs:
    """From each cell's probability. A variable gets the mean of its sites."""
    site = owners(strips.cell_start)
    value = (np.arange(len(cells)) - strips.cell_start[site]) % strips.size[site]
    sums = np.bincount(factors.state_start[strips.variable][site] + value, cells)
    states = sums / np.bincount(strips.variable).repeat(factors.cardinalities)
    entries = np.zeros(len(factors.log_table))
    _exchange(factors, strips, _Contents.of(layout), entries, cells, False)
    return Beliefs(states, entries)


@kernel
def strip_scores(strips: Strips, states: Ints) -> Floats:
    """(count, strips) the log weight of each of these states (count, variables) in each strip."""
    scores = np.zeros((len(states), len(strips.site_start) - 1))
    for row, values in enumerate(states):
        open_state = 0
        for strip in range(scores.shape[1]):
            for site in range(strips.site_start[strip], strips.site_start[strip + 1]):
                at = open_state * strips.size[site] + values[strips.variable[site]]
                scores[row, strip] += np.log(strips.weight[strips.cell_start[site] + at])
                open_state = strips.target[strips.cell_start[site] + at]
    return scores


@kernel
def _exchange(
    factors: Factors,
    strips: Strips,
    contents: _Contents,
    entries: Floats,
    cells: Floats,
    to_cells: bool,
) -> None:
    """Add each entry to the cells that agree with it, or each cell to its entries.

    It also fills in the cells' targets.
    """
    values = np.zeros(len(factors.state_start) - 1, np.int64)
    sizes = factors.state_start[1:] - factors.state_start[:-1]
    open_start = contents.open_start
    for site in range(len(strips.variable)):
        own = contents.factor[contents.factor_start[site] : contents.factor_start[site + 1]]
        for cell in range(strips.cell_start[site], strips.cell_start[site + 1]):
            rest, values[strips.variable[site]] = divmod(
                cell - strips.cell_start[site], strips.size[site]
            )
            for at in range(open_start[site + 1] - 1, open_start[site] - 1, -1):
                variable = contents.open_variable[at]
                rest, values[variable] = divmod(rest, sizes[variable])
            still_open = contents.open_variable[open_start[site + 1] : open_start[site + 2]]
            strips.target[cell] = _joint_state(still_open, sizes, values)
            for factor in own:
                edges = factors.edge_start[factor], factors.edge_start[factor + 1]
                scope = factors.edge_variable[edges[0] : edges[1]]
                entry = factors.entry_start[factor] + _joint_state(scope, sizes, values)
                if to_cells:
                    cells[cell] += entries[entry]
                else:
                    entries[entry] += cells[cell]


@borrowing
def _joint_state(variables: Ints, sizes: Ints, values: Ints) -> int:
    state = 0
    for variable in variables:
        state = state * sizes[variable] + values[variable]
    return state
