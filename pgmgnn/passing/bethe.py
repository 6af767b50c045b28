"""Beliefs from messages, and the Bethe estimate of log Z from beliefs."""

import numpy as np
from scipy.special import entr

from pgmgnn.factors import Beliefs, Floats, owners
from pgmgnn.passing.sweeps import Wiring, factor_logits, softmax, total_messages


def beliefs_of(wiring: Wiring, messages: Floats) -> Beliefs:
    totals = total_messages(wiring, messages)
    return Beliefs(
        softmax(wiring.factors.state_start, totals),
        softmax(wiring.factors.entry_start, factor_logits(wiring, messages, totals)),
    )


def local_log_z(wiring: Wiring, beliefs: Beliefs) -> Floats:
    """Each variable's part of the Bethe log Z, with each factor's part shared among its variables.

    log Z = constant + sum_f (E[table_f] + rho_f H_f) + sum_v (E[unary_v] + (1 - sum_f rho_f) H_v)
    """
    factors, size = wiring.factors, wiring.factors.num_variables
    entry_start, state_start = factors.entry_start[:-1], factors.state_start[:-1]
    table = np.where(beliefs.entries > 0, factors.log_table, 0)
    of_factors = np.add.reduceat(beliefs.entries * table, entry_start)
    of_factors += wiring.rho * np.add.reduceat(entr(beliefs.entries), entry_start)

    edge_factor = owners(factors.edge_start)
    counted = np.bincount(factors.edge_variable, wiring.rho[edge_factor], size)
    of_variables = np.add.reduceat(beliefs.states * factors.unary, state_start)
    of_variables += (1 - counted) * np.add.reduceat(entr(beliefs.states), state_start)
    shares = (of_factors / factors.arities)[edge_factor]
    return of_variables + np.bincount(factors.edge_variable, shares, size)


def bethe_log_z(wiring: Wiring, beliefs: Beliefs) -> float:
    return wiring.factors.constant + float(local_log_z(wiring, beliefs).sum())
