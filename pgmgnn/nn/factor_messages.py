"""One step of belief propagation, and the conditional probabilities that it implies."""

import numpy as np
import torch
from torch import Tensor

from pgmgnn.model.factors import Factors
from pgmgnn.nn.layout import Layout
from pgmgnn.runtime.segments import segment_max, segment_sum

# A zero's log value. It is finite so that it can be multiplied by its probability.
_LOG_ZERO = -1e20


def cell_values(factors: Factors, layout: Layout, like: Tensor) -> Tensor:
    """Give each cell its entry's log value less the table's highest, in the type of `like`."""
    below_peak = factors.log_table - factors.table_maxima()[factors.entry_factors()]
    return like.new_tensor(np.maximum(below_peak, _LOG_ZERO)).index_select(0, layout.cell_entry)


def factor_messages(
    layout: Layout, values: Tensor, cavities: Tensor, maximise: bool = False
) -> tuple[Tensor, Tensor]:
    """Compute m_fi(x_i) = log sum over x_f of exp(theta_f(x_f) + sum over j != i of c_jf(x_j)).

    Args:
        values: (cells,) theta_f, from `cell_values`.
        cavities: (slots,) c_jf, the finite log message from each variable to each factor.
        maximise: whether to take the maximum in place of the sum.

    Returns:
        The messages (slots,), which are not normalised, and P(x_f | x_i) for each cell.
    """
    num_slots = len(cavities)
    incoming = cavities.index_select(0, layout.pair_sender)
    if not layout.is_pairwise:
        terms = incoming.index_select(0, layout.term_pair)
        incoming = segment_sum(terms, layout.term_cell, len(values))
    logits = values + incoming
    peak = segment_max(logits if maximise else logits.detach(), layout.cell_slot, num_slots)
    weights = (logits - peak.index_select(0, layout.cell_slot)).exp()
    total = segment_sum(weights, layout.cell_slot, num_slots)
    conditionals = weights / total.index_select(0, layout.cell_slot)
    return (peak if maximise else peak + total.log()), conditionals


def pair_conditionals(layout: Layout, conditionals: Tensor) -> Tensor:
    """Sum P(x_f | x_i) of each cell to P(x_j | x_i) of each pair."""
    if layout.is_pairwise:
        return conditionals
    terms = conditionals.index_select(0, layout.term_cell)
    return segment_sum(terms, layout.term_pair, len(layout.pair_sender))


def carry(layout: Layout, weights: Tensor, sent: Tensor) -> Tensor:
    """Give each slot the weighted sum of its senders' vectors.

    Args:
        weights: (pairs,). With P(x_j | x_i), the result is an expectation given x_i.
        sent: (slots, size).
    """
    return _Carry.apply(layout, weights, sent)


class _Carry(torch.autograd.Function):
    """A sparse matrix product. Each pair has a reverse, so the transpose needs no sorting."""

    @staticmethod
    def forward(context, layout: Layout, weights: Tensor, sent: Tensor) -> Tensor:  # type: ignore[no-untyped-def]
        context.layout = layout
        context.save_for_backward(weights, sent)
        return _weighted_sums(layout, weights, sent)

    @staticmethod
    def backward(context, gradient: Tensor) -> tuple[None, Tensor | None, Tensor]:  # type: ignore[no-untyped-def]
        layout = context.layout
        weights, sent = context.saved_tensors
        of_weights = None
        if context.needs_input_grad[1]:
            of_weights = torch.linalg.vecdot(
                gradient.index_select(0, layout.pair_receiver),
                sent.index_select(0, layout.pair_sender),
            )
        transposed = weights.index_select(0, layout.pair_reverse)
        return None, of_weights, _weighted_sums(layout, transposed, gradient)


def _weighted_sums(layout: Layout, weights: Tensor, rows: Tensor) -> Tensor:
    """`embedding_bag` gathers, weighs and sums in one pass, five times faster than three calls."""
    return torch.nn.functional.embedding_bag(
        layout.pair_sender,
        rows.detach().contiguous(),
        layout.pair_start,
        mode="sum",
        per_sample_weights=weights.detach(),
        include_last_offset=True,
    )
