"""Random models of many kinds, small enough to solve exactly.

What the general networks can do on real models is decided here. Several families imitate, by
their structure and the strength of their tables, those of the UAI 2014 competition.
"""

from collections.abc import Callable

from numpy.random import Generator

from pgmgnn.io.factor_model import FactorModel
from pgmgnn.training.generators import constraints, directed, fields, hard, left_out, pedigrees

FAMILIES: dict[str, Callable[[Generator], FactorModel]] = {
    "grid": fields.grid,
    "sparse": fields.sparse,
    "dense": fields.dense,
    "segmentation": fields.segmentation,
    "many-states": fields.many_states,
    "potts": fields.potts,
    "small": fields.small,
    "higher-order": fields.higher_order,
    "relational": fields.relational,
    "constraints": constraints.binary_constraints,
    "clauses": constraints.clauses,
    "parity": constraints.parity_code,
    "diagnosis": directed.diagnosis,
    "bayesian": directed.bayesian,
    "linkage": pedigrees.linkage,
    "glass": hard.glass,
    "two-modes": hard.two_modes,
    "assignment": hard.assignment,
    "long-code": hard.long_code,
    "steep": hard.steep,
    "machine": hard.machine,
}
LARGE: dict[str, Callable[[Generator], FactorModel]] = {"strip": hard.strip}
LEFT_OUT: dict[str, Callable[[Generator], FactorModel]] = {
    "side-chains": left_out.side_chains,
    "latin": left_out.latin_rectangle,
    "factorial": left_out.factorial_chains,
    "three-spin": left_out.three_spin,
    "triangular": left_out.triangular,
}

# Training, validation and test models come from separate streams of each seed.
TRAINING, VALIDATION, TEST = range(3)
