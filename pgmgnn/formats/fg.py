"""libDAI's factor graphs.

The number of factors, and for each: its arity, its variables' labels, their cardinalities, the
number of entries listed, and the index and value of each. The first variable varies fastest.
"""

import numpy as np

from pgmgnn.formats.network import MAX_EXPANDED_ENTRIES, check_expansion
from pgmgnn.formats.numerals import Numerals, table_sizes, without_comments
from pgmgnn.model.arrays import Floats, Ints, owners, ranges, starts
from pgmgnn.model.building import assemble, require_room
from pgmgnn.model.checks import check_structure
from pgmgnn.model.domain import Domain
from pgmgnn.model.named import Model


def parse_fg(text: str) -> Model:
    numerals = Numerals(without_comments(text))
    num_factors = numerals.count(0, "the number of factors", each=2)
    heads, arities, counts = np.empty((3, num_factors), np.int64)
    position = 1
    for factor in range(num_factors):
        arity = numerals.count(position, "a factor's number of variables", each=2)
        count = numerals.count(position + 1 + 2 * arity, "a factor's number of entries", each=2)
        heads[factor] = position
        arities[factor] = arity
        counts[factor] = count
        position += 2 + 2 * (arity + count)
    numerals.expect_end(position)

    # Each scope is read backwards, so that its last variable varies fastest.
    edge_start = starts(arities)
    edge_factor = owners(edge_start)
    labels_at = (heads + edge_start[1:])[edge_factor] - np.arange(edge_start[-1])
    sizes_at = labels_at + arities[edge_factor]
    labels, first, edge_variable = np.unique(
        numerals.whole(labels_at, "a variable's label"), return_index=True, return_inverse=True
    )
    sizes = numerals.whole(sizes_at, "a cardinality", least=1)
    cardinalities = sizes[first]
    if (differs := sizes != cardinalities[edge_variable]).any():
        edge = differs.argmax()
        variable = edge_variable[edge]
        raise numerals.fault(
            sizes_at[edge],
            f"variable {labels[variable]} has {sizes[edge]} states here, "
            f"but {cardinalities[variable]} in an earlier factor",
        )
    check_structure(cardinalities, edge_start, edge_variable, lambda at: numerals.line(heads[at]))

    needed = table_sizes(edge_start, sizes)
    unlisted = np.cumsum(np.minimum(needed, 2.0**60) - counts)
    if (over := unlisted > MAX_EXPANDED_ENTRIES).any():
        factor = int(over.argmax())
        check_expansion(unlisted[factor], numerals.line(heads[factor]), f"factor {factor}")
    entry_start = starts(needed.astype(np.int64))
    require_room(cardinalities.sum(), entry_start[-1])
    indices_at = ranges(heads + 2 + 2 * arities, 2 * counts)[::2]
    return assemble(
        Domain(cardinalities, labels.tolist()),
        edge_start,
        edge_variable,
        _log_table(numerals, indices_at, owners(starts(counts)), entry_start),
        line=lambda entry: numerals.line(heads[np.searchsorted(entry_start, entry, "right") - 1]),
    )


def _log_table(numerals: Numerals, indices_at: Ints, factors: Ints, entry_start: Ints) -> Floats:
    indices = numerals.whole(indices_at, "the index of an entry")
    entries = entry_start[factors] + indices
    if (outside := entries >= entry_start[factors + 1]).any():
        at = outside.argmax()
        raise numerals.fault(indices_at[at], f"factor {factors[at]} has no entry {indices[at]}")
    order = np.argsort(entries, kind="stable")
    for at in order[1:][np.diff(entries[order]) == 0][:1]:
        raise numerals.fault(
            indices_at[at], f"factor {factors[at]} lists entry {indices[at]} twice"
        )
    log_table = np.full(entry_start[-1], -np.inf)
    log_table[entries] = numerals.logs(indices_at + 1)
    return log_table
