"""Putting a model together, from tables and structured factors."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache

import numpy as np

from pgmgnn.errors import TooLargeError
from pgmgnn.model.arrays import Floats, Ints, starts
from pgmgnn.model.checks import LineOf, check_values
from pgmgnn.model.domain import Domain
from pgmgnn.model.factors import Factors
from pgmgnn.model.named import Model, Parameter, Wide
from pgmgnn.model.structured.folds import Fold, Lowering, Piece, full_table, num_entries
from pgmgnn.runtime.memory import refusing_without_memory, require_memory

Table = Floats | Fold

WIDE_FROM = 2**10  # entries. A fold with no more than these is its full table.
MAX_TABULATED_ENTRIES = 2**26

_BYTES_PER_ENTRY = 17  # a copy of the tables, and what `check_values` makes of it
_BYTES_PER_STATE = 8


def require_room(states: float, entries: float) -> None:
    """Raise `TooLargeError` unless a model with so many states and table entries can be built."""
    require_memory(_BYTES_PER_STATE * states + _BYTES_PER_ENTRY * entries, "building the tables")


class _CountedTables(dict[Hashable, Floats]):
    """The tables that structured factors make. A short list of them can fill any memory."""

    _entries = 0
    _next_check = 0

    def __setitem__(self, key: Hashable, table: Floats) -> None:
        super().__setitem__(key, table)
        self._entries += table.size
        # To ask how much memory is free takes longer than to make a small table.
        if self._entries > self._next_check:
            require_room(0, self._entries)
            self._next_check = 3 * self._entries // 2


def assemble(
    domain: Domain,
    edge_start: Ints,
    edge_variable: Ints,
    log_table: Floats,
    line: LineOf | None = None,
) -> Model:
    """From a checked structure, and each factor's table in turn."""
    require_room(domain.cardinalities.sum(), len(log_table) / 2)  # They need no copy.
    unary = np.zeros(domain.cardinalities.sum())
    factors = Factors.laid_out(domain.cardinalities, edge_start, edge_variable, unary, log_table)
    check_values(domain, factors, line)
    return Model(domain, factors)


def build(
    domain: Domain,
    scopes: Sequence[Sequence[int]],
    tables: Sequence[Table],
    child: Ints | None = None,
    scale: Floats | None = None,
) -> Model:
    """From checked scopes. One object that stands for several factors is stored once."""
    lowering = _new_lowering(domain)
    wide = []

    def lower(position: int, scope: list[int], fold: Fold) -> Piece:
        wide.append(Wide(position, scope, fold))
        try:
            return fold.lower(lowering, scope)
        except TooLargeError as error:
            raise TooLargeError(f"factor {position}: {error}") from None

    factors, hidden = _lowered(lowering, scopes, tables, scale, lower, WIDE_FROM)
    check_values(domain, factors)
    uses = defaultdict(list)
    for position, table in enumerate(tables):
        if isinstance(table, Fold):
            uses[table].append(position)
    folds = (Parameter(np.array(own), 0, is_fixed=True, fold=fold) for fold, own in uses.items())
    child = None if child is None else np.concatenate([child, hidden])
    return Model(domain, factors, child, tuple(wide), tuple(folds))


@refusing_without_memory("making the full tables")
def tabulated(model: Model) -> Model:
    """The same model, with each wide factor as its full table."""
    if not model.wide:
        return model
    total = 0.0
    for position, scope, _ in model.wide:
        total += num_entries(model.domain.cardinalities[scope].tolist())
        if total > MAX_TABULATED_ENTRIES:
            raise TooLargeError(
                f"factor {position} has {len(scope)} variables, and as full tables the structured "
                f"factors would pass the limit of {MAX_TABULATED_ENTRIES:,} entries"
            )
    factors = bounded_above(model, [], MAX_TABULATED_ENTRIES)
    return Model(
        model.domain, factors, None if model.child is None else model.child[: model.num_factors]
    )


def bounded_above(model: Model, tight_at: list[Ints], wide_from: int) -> Factors:
    """Maximised over hidden variables: the model's score at these states, and nowhere less."""
    scopes = [model.factors.scope(at).tolist() for at in range(model.num_factors)]
    own: list[Table] = [model.factors.table(at) for at in range(model.num_factors)]
    for position, scope, fold in model.wide:
        scopes[position] = scope
        own[position] = fold
    lowering = _new_lowering(model.domain)

    def lower(_: int, scope: list[int], fold: Fold) -> Piece:
        return fold.upper_bound(lowering, scope, [values[scope] for values in tight_at])

    return _lowered(lowering, scopes, own, None, lower, wide_from)[0]


def _new_lowering(domain: Domain) -> Lowering:
    return Lowering(domain.cardinalities.tolist(), tables=_CountedTables())


def _lowered(
    lowering: Lowering,
    given_scopes: Sequence[Sequence[int]],
    given_tables: Sequence[Table],
    scale: Floats | None,
    lower: Callable[[int, list[int], Fold], Piece],
    wide_from: int,
) -> tuple[Factors, Ints]:
    """The model, and the hidden variable that each of its added factors brings in."""
    scopes = list(given_scopes)
    tables = []
    for position, table in enumerate(given_tables):
        if isinstance(table, Fold):
            fold = table
            scope = [int(variable) for variable in scopes[position]]
            shape = tuple(lowering.cardinalities[variable] for variable in scope)
            if len(shape) > 2 and num_entries(shape) > wide_from:
                scopes[position], table, _ = lower(position, scope, fold)
            else:
                if (fold, shape) not in lowering.tables:
                    lowering.tables[fold, shape] = full_table(fold, shape)
                table = lowering.tables[fold, shape]
        tables.append(table)
    pieces = sorted(lowering.pieces, key=lambda piece: piece.place)
    scopes += [piece.scope for piece in pieces]
    tables += [piece.log_table for piece in pieces]

    numbers: dict[int, int] = defaultdict(itertools.count().__next__)
    table_of = np.array([numbers[id(table)] for table in tables], np.int64)
    distinct = list({id(table): table for table in tables}.values())
    sizes = np.array(lowering.cardinalities)
    require_room(sizes.sum(), sum(table.size for table in distinct))
    factors = Factors(
        starts(sizes),
        np.zeros(sizes.sum()),
        starts([len(scope) for scope in scopes]),
        np.fromiter(itertools.chain.from_iterable(scopes), np.int64),
        starts([table.size for table in distinct]),
        np.concatenate([np.zeros(0), *(table.ravel() for table in distinct)]),
    )
    if len(distinct) < len(tables) or scale is not None:
        scale = (
            np.ones(len(tables)) if scale is None else np.concatenate([scale, np.ones(len(pieces))])
        )
        factors = factors._replace(table_of=table_of, scale=scale)
    return factors, np.array([piece.scope[-1] for piece in pieces], np.int64)


def intervened(model: Model, values: Mapping[int, int]) -> Model:
    """The network in which each of these variables has no parents, and is set to its value."""
    if model.child is None:
        raise ValueError(
            "do needs a Bayesian network, since only arrows say what causes what; "
            "to condition this model on those states, give them as evidence"
        )
    factors = model.factors
    child = model.child[: model.num_factors]
    table_of = factors.per_factor(np.arange(len(factors.entry_start) - 1)).tolist()

    @cache
    def stored(table: int) -> Floats:
        """One object for each table, so that the factors which shared it still do."""
        return factors.log_table[factors.entry_start[table] : factors.entry_start[table + 1]]

    scopes = [factors.scope(factor).tolist() for factor in range(len(child))]
    tables: list[Table] = [stored(table) for table in table_of[: len(child)]]
    for position, scope, fold in model.wide:
        scopes[position] = scope
        tables[position] = fold
    cpd_of = child.argsort()
    for variable, value in values.items():
        is_set = np.arange(model.domain.cardinalities[variable]) == value
        scopes[cpd_of[variable]] = [variable]
        tables[cpd_of[variable]] = np.where(is_set, 0.0, -np.inf)
    return build(model.domain, scopes, tables, child)
