"""Parity checks among a model's zeros, solved by Gaussian elimination over GF(2).

Local search and clause learning both need exponential time for a system of such checks. A row of
the system is one Python integer: bit 0 is its right side, and each higher bit is a variable.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.model.arrays import Flags, Ints, lengths, starts
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.budget import Budget

_WIDEST_TABLE = 16  # variables
_CHECKS_AT_A_TIME = 16  # between looks at the clock
# The rows may fill in, and this many variables times checks then take 256 MiB.
_MOST_BITS = 2**31


class _Checks(NamedTuple):
    start: Ints  # (checks + 1,)
    variables: Ints  # those of each check in turn
    is_odd: Flags  # (checks,) whether their sum is odd


def parity_solutions(factors: Factors, values: Ints, budget: Budget) -> Iterator[Ints]:
    """Yield states that meet every parity check in an unshared model's tables.

    The first keeps `values` at as many variables as the checks leave free, and those are the ones
    with the most decided unaries. Later ones are drawn at random. There are none if the model has
    no check of three variables or more, or if time or memory runs out.

    Raises:
        ImpossibleEvidenceError: The checks contradict each other.
    """
    checks = _checks(factors)
    if lengths(checks.start).max(initial=0) < 3:
        return
    degrees = np.bincount(checks.variables)
    variables = np.flatnonzero(degrees)
    if len(variables) * min(len(checks.is_odd), len(variables)) > _MOST_BITS:
        return
    # The highest bits are eliminated first. Among variables whose unaries are as undecided, those
    # in few checks go first, which keeps the rows sparse.
    first = factors.state_start[variables]
    margins = np.abs(factors.unary[first] - factors.unary[first + 1])
    variables = variables[np.lexsort([-degrees[variables], -margins])]
    pivots = _echelon_form(checks, variables, budget)
    if pivots is None:
        return

    random = np.random.default_rng(budget.seed)
    preferred = values[variables]
    while True:
        solution = values.copy()
        solution[variables] = _back_substitute(pivots, preferred)
        yield solution
        preferred = random.integers(2, size=len(variables))


def _checks(factors: Factors) -> _Checks:
    """Find each set of a binary table's variables whose sum is the same at all non-zero entries.

    They are where the Walsh-Hadamard transform of the table's support is as large as it can be.
    """
    arities = factors.arities
    is_candidate = factors.has_zero() & (arities <= _WIDEST_TABLE)
    is_candidate &= factors.table_sizes == 2 ** arities.clip(max=_WIDEST_TABLE)
    sizes = [np.zeros(0, np.int64)]
    variables = [np.zeros(0, np.int64)]
    is_odd = [np.zeros(0, bool)]
    for arity in np.unique(arities[is_candidate]).tolist():
        chosen = np.flatnonzero(is_candidate & (arities == arity))
        entries = factors.entry_start[chosen, None] + np.arange(2**arity)
        spectrum = np.isfinite(factors.log_table[entries]).astype(np.int32)
        for axis in range(arity):
            halves = spectrum.reshape(len(chosen), 2**axis, 2, -1)
            low = halves[:, :, 0]
            high = halves[:, :, 1]
            spectrum = np.stack([low + high, low - high], axis=2).reshape(len(chosen), -1)
        is_check = np.abs(spectrum) == spectrum[:, :1]
        is_check[:, 0] = False

        tables, subsets = np.nonzero(is_check)
        scopes = factors.edge_variable[factors.edge_start[chosen[tables], None] + np.arange(arity)]
        is_member = (subsets[:, None] >> np.arange(arity)[::-1]) % 2 == 1
        sizes.append(is_member.sum(axis=1))
        variables.append(scopes[is_member])
        is_odd.append(spectrum[tables, subsets] < 0)
    return _Checks(starts(np.concatenate(sizes)), np.concatenate(variables), np.concatenate(is_odd))


def _echelon_form(checks: _Checks, variables: Ints, budget: Budget) -> dict[int, int] | None:
    """Return rows with the same solutions, each under its highest bit; or None at the deadline."""
    bit_of = np.zeros(variables.max() + 1, np.int64)
    bit_of[variables] = 1 + np.arange(len(variables))
    bits = bit_of[checks.variables].tolist()
    start = checks.start.tolist()
    pivots: dict[int, int] = {}
    for check, is_odd in enumerate(checks.is_odd.tolist()):
        if check % _CHECKS_AT_A_TIME == 0 and not budget.has_time():
            return None
        row = is_odd + sum(1 << bit for bit in bits[start[check] : start[check + 1]])
        while (highest := row.bit_length() - 1) in pivots:
            row ^= pivots[highest]
        if row == 1:
            raise ImpossibleEvidenceError
        if row:
            pivots[highest] = row
    return pivots


def _back_substitute(pivots: dict[int, int], preferred: Ints) -> list[int]:
    """Give each free variable its preferred value, and each other what its row then asks for."""
    solution = preferred.tolist()
    ones = 1
    for bit in range(1, len(solution) + 1):
        if bit in pivots:
            solution[bit - 1] = (pivots[bit] & ones).bit_count() % 2
        ones |= solution[bit - 1] << bit
    return solution
