"""Other ways to write a model. Each leaves its truth as it is, or moves it in a known way."""

import numpy as np
from numpy.random import Generator

from benchmarks.scenes import grid_edges
from benchmarks.trap_models import Trap
from pgmgnn import FactorModel

_AGREE = 2 * np.eye(2) - 1


def _taken_apart(trap: Trap) -> tuple[list[int], list[np.ndarray], list[np.ndarray]]:
    """Sizes, scopes and tables. The hidden variables of wide factors become plain ones."""
    factors = trap.model.factors
    scopes, tables = zip(*factors.tables(), strict=True)
    return factors.cardinalities.tolist(), list(scopes), list(tables)


def shuffled(trap: Trap, random: Generator) -> Trap:
    """Number the states, the factors and the variables with a known truth in another order."""
    sizes, scopes, tables = _taken_apart(trap)
    known = len(trap.marginals)
    old_variable = np.r_[random.permutation(known), known : len(sizes)]
    new_variable = old_variable.argsort()
    old_state = [random.permutation(size) for size in sizes]
    order = random.permutation(len(scopes))
    model = FactorModel.from_factors(
        np.array(sizes)[old_variable],
        [new_variable[scopes[at]] for at in order],
        [tables[at][np.ix_(*(old_state[one] for one in scopes[at]))] for at in order],
    )
    evidence = {
        int(new_variable[variable]): int(old_state[variable].argsort()[value])
        for variable, value in trap.evidence.items()
    }
    marginals = [trap.marginals[old][old_state[old]] for old in old_variable[:known]]
    return Trap(model, evidence, marginals, trap.log_z)


def regauged(trap: Trap, random: Generator) -> Trap:
    """Move a vector from each variable's unary into each of its tables."""
    sizes, scopes, tables = _taken_apart(trap)
    leanings = [random.normal(0, 1, size) for size in sizes]
    unaries = [np.zeros(size) for size in sizes]
    for at, scope in enumerate(scopes):
        for axis, variable in enumerate(scope):
            moved = leanings[variable] + random.normal(0, 0.5, sizes[variable])
            shape = [-1 if own == axis else 1 for own in range(len(scope))]
            tables[at] = tables[at] + moved.reshape(shape)
            unaries[variable] -= moved
    singles = [[variable] for variable in range(len(sizes))]
    return trap._replace(model=FactorModel.from_factors(sizes, scopes + singles, tables + unaries))


def with_near_copies(trap: Trap, random: Generator) -> Trap:
    """Hang a copy on a few variables. Each copy is wrong once in a thousand times."""
    sizes, scopes, tables = _taken_apart(trap)
    known = len(trap.marginals)
    originals = random.choice(known, min(known, 4), replace=False)
    # The copies come first, among the variables whose truth is known.
    count = len(originals)
    copying = [0.999 * np.eye(sizes[one]) + 0.001 / sizes[one] for one in originals]
    model = FactorModel.from_factors(
        [sizes[one] for one in originals] + sizes,
        [scope + count for scope in scopes]
        + list(zip(originals + count, range(count), strict=True)),
        tables + [np.log(table) for table in copying],
    )
    of_copies = [trap.marginals[one] @ table for one, table in zip(originals, copying, strict=True)]
    evidence = {variable + count: value for variable, value in trap.evidence.items()}
    return Trap(model, evidence, [*of_copies, *trap.marginals], trap.log_z)


def with_idle_variables(trap: Trap, count: int) -> Trap:
    """Add binary variables at the end. Their tables are flat, so their findings move nothing."""
    sizes, scopes, tables = _taken_apart(trap)
    scopes += [[0, len(sizes) + index] for index in range(count)]
    tables += [np.zeros((sizes[0], 2))] * count
    return trap._replace(model=FactorModel.from_factors(sizes + [2] * count, scopes, tables))


def on_a_large_grid(trap: Trap, random: Generator, side: int = 120) -> Trap:
    """Tie the model to a weak grid with no field, at a few sites that lie far apart.

    Each tie is symmetric in its site's two states, so it moves nothing but through the correlation
    between the sites, which is below 1e-12. log Z is then not known.
    """
    sizes, scopes, tables = _taken_apart(trap)
    first = len(sizes)
    edges = grid_edges(side, side) + first
    sites = first + (side + 1) * (side // 4) * np.arange(1, 4)
    tied = random.choice(len(trap.marginals), len(sites))
    ties = [0.1 * np.outer(random.choice([-1, 1], sizes[one]), [-1, 1]) for one in tied]
    model = FactorModel.from_factors(
        sizes + [2] * side**2,
        [*scopes, *edges, *zip(tied, sites, strict=True)],
        tables + [0.15 * _AGREE] * len(edges) + ties,
    )
    return trap._replace(model=model, log_z=np.nan)


def disguised(trap: Trap, random: Generator) -> Trap:
    """All the changes that keep the model's size."""
    return regauged(shuffled(with_near_copies(trap, random), random), random)


FORMS = {
    "plain": lambda trap, _: trap,
    "disguised": disguised,
    "large": lambda trap, random: on_a_large_grid(disguised(trap, random), random),
}
