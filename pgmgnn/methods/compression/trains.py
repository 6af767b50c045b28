"""Tensor trains over a cut, and what a strip makes of them.

A train gives each joint state x of a cut the number A_1[x_1] A_2[x_2] ... A_n[x_n], a product of
small matrices. Its *rank* bounds their size. A strip is contracted from one end to the other,
between an *old* train on one of its cuts and a *new* one on the other. What has been contracted so
far is a *block*, whose axes are the new train's bond, the open variables and the old train's bond.
"""

from typing import NamedTuple

import numpy as np

from pgmgnn.methods.compression.strips import Strips
from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.runtime.compiled import kernel

_ROUNDING = 1e-14  # A direction with less of the norm is noise, which later strips could amplify.


class Train(NamedTuple):
    """Each core has the axes (left bond, state, right bond)."""

    values: Floats
    first: Ints  # (cores,) where each begins in `values`
    bond: Ints  # (cores + 1,) 1 at both ends
    log_scale: float


EMPTY = Train(np.zeros(0), np.zeros(0, np.int64), np.ones(1, np.int64), 0.0)


@kernel
def advance(strips: Strips, strip: int, side: int, old: Train, sketch: Train) -> Train:
    """Multiply the train on one `side` of a strip by the strip, within the rank of `sketch`.

    This is the randomised rounding of Al Daas et al. (2023). At each bond, the random train
    `sketch` samples the range of the product, and QR makes a basis of the samples.
    """
    rights = _right_blocks(strips, strip, side, old, sketch)[0]
    first = np.zeros(len(sketch.first) + 1, np.int64)
    bond = np.ones(len(sketch.bond), np.int64)
    values = np.empty((sketch.bond[:-1] * sketch.bond[1:]).sum() * _largest(strips, strip))
    block = np.ones((1, 1, 1))
    log_scale = old.log_scale
    olds = news = 0
    for site in range(strips.site_start[strip], strips.site_start[strip + 1]):
        moved = times_core(block, core_at(strips, site, side, old, olds))
        wide = past_site(strips, site, side, moved, False)
        right = rights.pop()
        block = wide.reshape(-1, wide.shape[2], wide.shape[3])
        if strips.in_cut[1 - side, site]:
            matrix = wide.reshape(len(block), -1)
            basis = _basis(matrix @ right.reshape(len(right), -1).T)
            block = (basis.T @ matrix).reshape(-1, wide.shape[2], wide.shape[3])
            bond[news + 1] = len(block)
            first[news + 1] = first[news] + basis.size
            values[first[news] : first[news + 1]] = basis.ravel()
            news += 1
        olds += strips.in_cut[side, site]
        log_scale += normalise(block)
    values[first[max(news - 1, 0)] : first[news]] *= block[0, 0, 0]  # only its sign is left
    return Train(values[: first[news]].copy(), first[:-1], bond, log_scale)


@kernel
def meet(strips: Strips, strip: int, before: Train, after: Train, cells: Floats) -> float:
    """log Z from a strip and the trains on its cuts. `cells` gains each cell's probability."""
    rights, log_z = _right_blocks(strips, strip, 0, before, after)
    block = np.ones((1, 1, 1))
    olds = news = 0
    for site in range(strips.site_start[strip], strips.site_start[strip + 1]):
        new_core = core_at(strips, site, 1, after, news)
        moved = times_core(block, core_at(strips, site, 0, before, olds))
        right = rights.pop()
        ahead = right.reshape(len(right), 1, right.shape[1], right.shape[2])
        if new_core.size:
            product = new_core.reshape(-1, len(right)) @ right.reshape(len(right), -1)
            ahead = product.reshape(len(new_core), -1, right.shape[1], right.shape[2])
        _weigh_cells(strips, site, moved, ahead, cells)
        block = _closed(past_site(strips, site, 0, moved, False), new_core)
        normalise(block)
        olds += strips.in_cut[0, site]
        news += strips.in_cut[1, site]
    return log_z + before.log_scale + after.log_scale


@kernel
def overlap(sizes: Ints, one: Train, other: Train) -> float:
    """The log of the sum of two trains' product, over a cut whose variables have these sizes."""
    block = np.ones((1, 1, 1))
    total = one.log_scale + other.log_scale
    for index, size in enumerate(sizes):
        moved = times_core(block, _nth(one, index, size))
        block = _closed(moved.reshape(len(moved), size, 1, -1), _nth(other, index, size))
        total += normalise(block)
    return total + np.log(block[0, 0, 0])


@kernel
def log_values(sizes: Ints, train: Train, states: Ints) -> Floats:
    """The train's log value at each of these states of its cut, or NaN where that is negative."""
    rows = np.ones((len(states), 1, 1))
    totals = np.full(len(states), train.log_scale)
    for index, size in enumerate(sizes):
        moved = times_core(rows, _nth(train, index, size))
        rows = np.empty((len(states), 1, moved.shape[3]))
        for row in range(len(states)):
            rows[row, 0] = moved[row, 0, states[row, index]]
            totals[row] += normalise(rows[row])
    return totals + np.log(rows[:, 0, 0])


@kernel
def _right_blocks(
    strips: Strips, strip: int, side: int, old: Train, new: Train
) -> tuple[list[Floats], float]:
    """The block to the right of each site, the last site's first; and the log of the whole."""
    block = np.ones((1, 1, 1))
    blocks = []
    total = 0.0
    olds = len(old.first)
    news = len(new.first)
    for site in range(strips.site_start[strip + 1] - 1, strips.site_start[strip] - 1, -1):
        blocks.append(block)
        olds -= strips.in_cut[side, site]
        news -= strips.in_cut[1 - side, site]
        moved = times_core(block, mirrored(core_at(strips, site, side, old, olds)))
        wide = past_site(strips, site, side, moved, True)
        block = _closed(wide, mirrored(core_at(strips, site, 1 - side, new, news)))
        total += normalise(block)
    return blocks, total + np.log(block[0, 0, 0])


@kernel
def core_at(strips: Strips, site: int, side: int, train: Train, index: int) -> Floats:
    """The site's core in a train on this side. It is empty if the site is not in that cut."""
    if strips.in_cut[side, site]:
        return _nth(train, index, strips.size[site])
    return train.values[:0].reshape(0, 0, 0)


@kernel
def _nth(train: Train, index: int, size: int) -> Floats:
    left = train.bond[index]
    right = train.bond[index + 1]
    first = train.first[index]
    return train.values[first : first + left * size * right].reshape(left, size, right)


@kernel
def mirrored(core: Floats) -> Floats:
    left, size, right = core.shape
    turned = np.empty((right, size, left))
    for a in range(left):
        for value in range(size):
            for b in range(right):
                turned[b, value, a] = core[a, value, b]
    return turned


@kernel
def times_core(block: Floats, core: Floats) -> Floats:
    """Take in the old train's core. The axes are (new bond, open, state, old bond)."""
    new, width, old = block.shape
    if not core.size:
        return block.reshape(new, width, 1, old)
    product = block.reshape(-1, old) @ core.reshape(old, -1)
    return product.reshape(new, width, core.shape[1], core.shape[2])


@kernel
def past_site(strips: Strips, site: int, side: int, moved: Floats, leftwards: bool) -> Floats:
    """Take in the site's cells. The axes are (new bond, state, open, old bond).

    The state is summed out unless the site is in the new train's cut.
    """
    size = strips.size[site]
    new, _, old_size, old = moved.shape
    new_size = size if strips.in_cut[1 - side, site] else 1
    wide = np.zeros((new, new_size, strips.width[site + 1 - leftwards], old))
    first = strips.cell_start[site]
    for cell in range(first, strips.cell_start[site + 1]):
        near, value = divmod(cell - first, size)
        far = strips.target[cell]
        if leftwards:
            near, far = far, near
        weight = strips.weight[cell]
        source = min(value, old_size - 1)
        goal = min(value, new_size - 1)
        for a in range(new):
            for b in range(old):
                wide[a, np.uint64(goal), np.uint64(far), b] += (
                    weight * moved[a, np.uint64(near), np.uint64(source), b]
                )
    return wide


@kernel
def _closed(wide: Floats, core: Floats) -> Floats:
    """Take in the new train's core, which gives a block again."""
    new, size, width, old = wide.shape
    if not core.size:
        return wide.reshape(new, width, old)
    product = core.reshape(new * size, -1).T @ wide.reshape(new * size, -1)
    return product.reshape(-1, width, old)


@kernel
def _weigh_cells(strips: Strips, site: int, moved: Floats, ahead: Floats, cells: Floats) -> None:
    first = strips.cell_start[site]
    own = cells[first : strips.cell_start[site + 1]]
    for at in range(len(own)):
        near, value = divmod(at, strips.size[site])
        left = moved[:, near, min(value, moved.shape[2] - 1)]
        right = ahead[:, min(value, ahead.shape[1] - 1), strips.target[first + at]]
        total = 0.0
        for a in range(left.shape[0]):
            for b in range(left.shape[1]):
                total += left[a, b] * right[a, b]
        own[at] = strips.weight[first + at] * total
    own /= own.sum()


@kernel
def _basis(samples: Floats) -> Floats:
    """Orthonormal columns that span the samples, up to rounding."""
    if not np.isfinite(samples.sum()):
        return np.full((len(samples), 1), np.nan)
    basis, triangle = np.linalg.qr(samples)
    squares = (triangle**2).sum(axis=1)
    return basis[:, squares >= _ROUNDING**2 * squares.max()]


@kernel
def normalise(block: Floats) -> float:
    """Scale it to a norm of 1, and give the log of the norm that it had."""
    flat = block.reshape(-1)
    norm = np.sqrt(flat @ flat)
    flat *= 1 / norm
    return float(np.log(norm))


@kernel
def _largest(strips: Strips, strip: int) -> int:
    return strips.size[strips.site_start[strip] : strips.site_start[strip + 1]].max()
