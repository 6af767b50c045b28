"""The states of a variable that has no table yet, from its columns."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

from pgmgnn.model.arrays import Ints

# The share of cells whose value is seen only once estimates the chance that the next row brings a
# new one (Good and Turing), which the learned model could not answer. In a tiny frame it is high
# for any column, so there must also be several such cells.
_MOST_UNSEEN = 0.05
_FEW_CELLS = 4


def states_in(
    cells: pd.DataFrame, dtypes: Iterable[tuple[Hashable, object]]
) -> Callable[[Hashable], list[Hashable]]:
    """A function that gives a variable's states. One that is never observed gets two."""
    columns = dict(cells.items())
    declared = defaultdict(list)
    for variable, dtype in dtypes:
        if isinstance(dtype, pd.CategoricalDtype):
            declared[variable].append(dtype.categories.tolist())

    def states_of(variable: Hashable) -> list[Hashable]:
        column = columns.get(variable, pd.Series([], dtype=object))
        codes, values = pd.factorize(column)
        counts = np.bincount(codes[codes >= 0])
        states = [state for state in values.tolist() if state != ""]
        if variable in declared:
            states += [state for own in declared[variable] for state in own]
            if set(longest := max(declared[variable], key=len)) >= set(states):
                return longest or [0, 1]
        else:
            _refuse_measurements(variable, values.tolist(), counts)
        # pandas turns a column of whole numbers into floats once it has a gap.
        if all(float(state).is_integer() for state in states if isinstance(state, float)):
            states = [int(state) if isinstance(state, float) else state for state in states]
        states = list(dict.fromkeys(states))
        with suppress(TypeError):
            states = sorted(states)
        return states or [0, 1]

    return states_of


def _refuse_measurements(variable: Hashable, values: list[Hashable], counts: Ints) -> None:
    is_fraction = pd.to_numeric(np.array(list(map(str, values)), object), errors="coerce") % 1 > 0
    seen_once = (counts[is_fraction] == 1).sum()
    if seen_once > max(_FEW_CELLS, _MOST_UNSEEN * counts.sum()):
        raise ValueError(
            f"column {variable!r} looks like measurements, with {len(values)} different numbers in "
            f"{counts.sum()} cells; bin it, as by pd.qcut(column, 4), or if each number is a "
            'state, declare that with column.astype("category")'
        )
