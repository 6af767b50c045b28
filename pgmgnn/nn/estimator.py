"""A `GatedGNN` with an error head, which checks its answer against BP's and states the error.

Where BP is nearly exact, a network can only add noise. So for each variable the judge mixes the
network's belief with BP's, and with that of BP's two modes. It then states the mix's error.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import entr
from torch import Tensor, nn
from torch.nn.functional import softsign

from pgmgnn.methods.propagation.two_modes import Modes
from pgmgnn.model.arrays import Floats
from pgmgnn.model.factors import Beliefs, Factors
from pgmgnn.nn.architectures import Network
from pgmgnn.nn.compiled.unrolling import unroll
from pgmgnn.nn.gated_gnn import GatedGNN, Problem
from pgmgnn.runtime.tensors import segment_log_softmax, segment_max, segment_mean, segment_sum

TRAITS = 10

_WIDTH = 32
_SOURCES = 3  # the network, BP, and BP's two modes mixed
_GAPS = 3  # the network from BP, the network from the mix, and one mode from the other
_CLUES = 2 * _GAPS + 12
_RARE_SIZES = 0.05  # the share of the examples that count as unusually small
_SIZE_MARGIN = 0.05
_LEAST_GAP = 1e-4  # Rounding and BP's tolerance decide smaller ones.


class Inputs(NamedTuple):
    """One loopy core."""

    problem: Problem
    references: Tensor  # (states, 3) BP's beliefs, both modes mixed, and the second mode
    traits: Tensor  # (TRAITS,)
    information: Tensor  # (variables, 2)
    residual: float  # BP's

    @staticmethod
    def of(core: Factors, modes: Modes, device: torch.device) -> "Inputs":
        like = torch.zeros(0, dtype=torch.float32, device=device)
        references = np.stack([modes.first.states, modes.mixed, modes.other], axis=1)
        return Inputs(
            Problem.of(core, like),
            like.new_tensor(references),
            like.new_tensor(_traits(core)),
            like.new_tensor(_information(core, modes.first)),
            modes.residual,
        )


def _information(core: Factors, beliefs: Beliefs) -> Floats:
    """Give each variable its entropy under BP, and its share of its factors' mutual information.

    Where the factors tie up all the entropy, BP's beliefs are not to be trusted, even if they are
    smooth and have settled. Parity-like factors hide that from every pairwise sign.
    """
    entropy = np.add.reduceat(entr(beliefs.states), core.state_start[:-1])
    joint = np.add.reduceat(entr(beliefs.entries), core.entry_start[:-1])
    apart = np.add.reduceat(entropy[core.edge_variable], core.edge_start[:-1])
    shares = (np.maximum(apart - joint, 0) / core.arities).repeat(core.arities)
    return np.stack([entropy, np.bincount(core.edge_variable, shares, len(entropy))], axis=1)


def _traits(core: Factors) -> Floats:
    """Describe a model's size, shape and strength, each on a scale where 0.1 is a small change."""
    degrees = np.bincount(core.edge_variable, minlength=core.num_variables)
    strengths = np.log(0.1 + core.spreads().clip(max=1e6))
    of_tables, of_unaries = np.split(strengths, [core.num_factors])
    return np.array(
        [
            np.log(core.num_variables),
            np.log(degrees.mean()),
            np.log(degrees.max()),
            np.log(core.cardinalities).mean(),
            core.arities.mean(),
            core.has_zero().mean(),
            of_tables.mean(),
            of_tables.std(),
            of_unaries.mean(),
            of_unaries.std(),
        ]
    )


class Grouping(NamedTuple):
    """How the states of several models, side by side, belong to variables and to models."""

    state_variable: Tensor
    variable_model: Tensor
    num_models: int

    @staticmethod
    def of(cardinalities: Sequence[Tensor]) -> "Grouping":
        """Build it from the number of states of each variable of each model."""
        sizes = torch.cat(list(cardinalities))
        counts = sizes.new_tensor([len(own) for own in cardinalities])
        return Grouping(
            torch.repeat_interleave(sizes), torch.repeat_interleave(counts), len(counts)
        )

    def log_softmax(self, logits: Tensor) -> Tensor:
        return segment_log_softmax(logits, self.state_variable, len(self.variable_model))

    def sum_states(self, values: Tensor) -> Tensor:
        return segment_sum(values, self.state_variable, len(self.variable_model))

    def max_states(self, values: Tensor) -> Tensor:
        return segment_max(values, self.state_variable, len(self.variable_model))

    def model_means(self, values: Tensor) -> Tensor:
        return segment_mean(values, self.variable_model, self.num_models)

    def hellinger(self, p: Tensor, q: Tensor) -> Tensor:
        """Give each variable's Hellinger distance. It is smoothed where it has no gradient."""
        gaps = (p + 1e-20).sqrt() - (q + 1e-20).sqrt()
        return (self.sum_states(gaps.square()) / 2 + 1e-14).sqrt()


class Opinion(NamedTuple):
    """What the `GatedGNN` says of some models, side by side."""

    log_beliefs: Tensor  # (states,)
    hidden: Tensor  # (variables, state_size) expected under the beliefs


class Prediction(NamedTuple):
    grouping: Grouping
    own_log_beliefs: Tensor  # (states,) the GatedGNN's
    log_weights: Tensor  # (variables, sources) the judge's
    probabilities: Tensor  # (states,)
    # (variables,) How far the root of each probability may be off, before calibration.
    doubt: Tensor
    signature: Tensor  # (models, TRAITS + state_size) Like models have like signatures.


class Estimator(Network):
    """The architecture "general-gated".

    Attributes:
        is_canonical: whether it reads a model with its tables' main effects in the unaries, so that
            the form of the tables cannot matter. Weights that were tuned without that keep it off.
        calibration: multiplies `doubt`, so that nine in ten bars held on held-back models.
        familiar: (2, signature) the least and the greatest signature of a familiar model.
    """

    calibration: Tensor
    familiar: Tensor

    def __init__(self, state_size: int = 32, steps: int = 20, is_canonical: bool = False) -> None:
        super().__init__(state_size=state_size, steps=steps, is_canonical=is_canonical)
        self.is_canonical = is_canonical
        self.gnn = GatedGNN(state_size=state_size, steps=steps)
        self.describe = nn.Sequential(nn.Linear(state_size + _CLUES, _WIDTH), nn.SiLU())
        self.judge = nn.Sequential(
            nn.Linear(2 * _WIDTH, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _SOURCES + 1)
        )
        for weight in self.judge[-1].parameters():
            nn.init.zeros_(weight)
        self.register_buffer("calibration", torch.ones(()))
        self.register_buffer("familiar", torch.zeros(2, TRAITS + state_size))

    def set_steps(self, steps: int) -> None:
        self.settings["steps"] = self.gnn.steps = steps

    def forward(self, batch: Sequence[Inputs]) -> Prediction:
        return self.judged(batch, self.opinion(batch))

    def opinion(self, batch: Sequence[Inputs]) -> Opinion:
        """Run the `GatedGNN`."""
        grouping = _grouping(batch)
        last_beliefs, hidden = unroll(self.gnn, [inputs.problem for inputs in batch])
        log_beliefs = grouping.log_softmax(self.gnn.read(last_beliefs, hidden))
        # The network learns to be right on its own, so the judge's loss does not reach it.
        expected = grouping.sum_states(log_beliefs.detach().exp()[:, None] * hidden.detach())
        return Opinion(log_beliefs, expected)

    def judged(self, batch: Sequence[Inputs], opinion: Opinion) -> Prediction:
        """Weigh the `GatedGNN`'s beliefs against BP's, and state the doubt about the result."""
        grouping = _grouping(batch)
        log_beliefs, expected_hidden = opinion
        own = log_beliefs.detach().exp()
        references = torch.cat([inputs.references for inputs in batch])
        traits = torch.stack([inputs.traits for inputs in batch])
        clues = _clues(batch, grouping, own, references, traits)

        described = self.describe(torch.cat([expected_hidden, clues], dim=1))
        context = grouping.model_means(described)[grouping.variable_model]
        verdict = self.judge(torch.cat([described, context], dim=1))
        log_weights = verdict[:, :_SOURCES].log_softmax(dim=1)
        weights = log_weights.exp()[grouping.state_variable]
        sources = torch.cat([own[:, None], references[:, :2]], dim=1)
        return Prediction(
            grouping,
            log_beliefs,
            log_weights,
            probabilities=(weights * sources).sum(dim=1),
            doubt=(verdict[:, _SOURCES] - 3).sigmoid(),
            signature=torch.cat([traits, grouping.model_means(expected_hidden)], dim=1),
        )

    def hold_to_sizes(self, sizes: Sequence[int]) -> None:
        """Let only cores of about these numbers of variables be familiar.

        What a network learns of one family holds at one size. Findings shrink a few examples to
        almost nothing, and those must not make every size familiar.
        """
        least, greatest = (
            self.familiar.new_tensor(sizes)
            .log()
            .quantile(self.familiar.new_tensor([_RARE_SIZES, 1.0]))
        )
        self.familiar[:, 0] = torch.stack([least - _SIZE_MARGIN, greatest + _SIZE_MARGIN])

    def is_familiar(self, signature: Tensor) -> Tensor:
        least, greatest = self.familiar
        return ((least <= signature) & (signature <= greatest)).all(dim=1)


def _grouping(batch: Sequence[Inputs]) -> Grouping:
    return Grouping.of([inputs.problem.layout.state_variable.bincount() for inputs in batch])


def _clues(
    batch: Sequence[Inputs], grouping: Grouping, own: Tensor, references: Tensor, traits: Tensor
) -> Tensor:
    """Give each variable the signs of error, squashed so that no model lies far from the rest."""
    of_bp, mixed, other = references.unbind(dim=1)
    ends = torch.stack([own, own, of_bp], dim=1), torch.stack([of_bp, mixed, other], dim=1)
    gaps = grouping.hellinger(*ends)
    model = grouping.variable_model
    residuals = traits.new_tensor([inputs.residual for inputs in batch])
    amounts = [
        gaps,
        grouping.model_means(gaps)[model],
        residuals[model, None],
        grouping.sum_states(own * (1 - own))[:, None],
    ]
    logs = (torch.cat(amounts, dim=1) + _LEAST_GAP).log() / 3 + 1.5
    size_and_degree = softsign(traits[:, :2] - traits.new_tensor([4.0, 1.5]))
    information = torch.cat([inputs.information for inputs in batch])
    totals = grouping.model_means(information) + _LEAST_GAP
    tied_up = softsign(totals[:, 1:] / totals[:, :1])
    states_arity_and_zeros = softsign(traits[:, 3:6] - traits.new_tensor([1.0, 2.5, 0.5]))
    of_models = torch.cat([totals, 3 * tied_up, 3 * states_arity_and_zeros], dim=1)
    return torch.cat(
        [logs, size_and_degree[model], 3 * softsign(information), of_models[model]], dim=1
    )
