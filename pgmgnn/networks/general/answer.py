"""From the findings to one answer. The network weighs them, within rules that it cannot break.

Whatever its weights are, it moves the runs' mean only so far, no bar is narrower than the number of
independent samples allows, and no bar leaves out a mode that is known to carry weight.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from pgmgnn.elimination.reduction import Reduction
from pgmgnn.model.arrays import Floats, owners
from pgmgnn.model.factors import Beliefs, Factors
from pgmgnn.networks.general.estimates import estimates
from pgmgnn.networks.general.features import chains_agree, statistics
from pgmgnn.networks.general.findings import Findings
from pgmgnn.networks.general.guards import guarded
from pgmgnn.networks.general.network import GeneralNetwork
from pgmgnn.networks.network import predicting
from pgmgnn.sampling.mode_weights import MOST_MODES, Weighed, weigh_by_bethe
from pgmgnn.sampling.modes import are_typical, doubts
from pgmgnn.sampling.run import blend

_STATES_COMPARED = 16  # of each run, to see whether it has been in the modes
_LACKING = 3  # The runs lack a state if they give it this many times less than the modes do.
_ANNEALING_OVERSHOOT = 1.0  # nats, which are seldom passed
_MOST_SHORTFALL = 3.0  # nats, of the runs' log Z below the weight of the states that they saw
_LEAST_ERROR = 2e-6  # The sampler works in float32.
_UNMIXED_ERROR = 0.5
_UNSEARCHED_ERROR = 0.2  # of BP, where nothing shows that it has only one fixed point
_CONVERGED_ERROR = 0.03  # the mean bar of an answer that rests on modes


class Answer(NamedTuple):
    probabilities: Floats  # (states,)
    error: Floats  # (variables,)
    log_z: float
    log_z_error: float
    converged: bool
    # The core's beliefs that come nearest to it: a mixture of the modes and of the runs, or BP.
    beliefs: Beliefs
    weighed: Weighed | None = None
    share_of_modes: float = 0.0  # in that mixture


def answer(
    network: GeneralNetwork, factors: Factors, reduction: Reduction, findings: Findings
) -> Answer:
    """The marginals and log Z of a pruned model, from what was found of its core."""
    if not findings.runs:
        return _without_runs(network, factors, reduction, findings)
    found = _weigh(network, factors, reduction, findings)
    # No state can weigh more than all of them together. A run that says so has not mixed.
    scores = [findings.core.log_score(run.draws[-1].astype(np.int64)) for run in findings.runs]
    excess = np.subtract(scores, [run.diagnostics.log_z for run in findings.runs])
    if np.median(excess) > _MOST_SHORTFALL:
        found = found._replace(error=found.error.clip(min=_UNMIXED_ERROR), converged=False)
    if findings.weighed is not None:
        found = _with_modes(found, findings.weighed, factors, reduction, findings)
    if findings.bp.is_settled and _is_forest(findings.core):  # Bethe's estimate is then exact.
        found = found._replace(log_z=findings.bp.log_z, log_z_error=findings.bp.residual)
    least = max([*scores, *(mode.score for mode in findings.modes.found)])
    shortfall = max(least - found.log_z, 0.0)
    rounding = max(run.rounding for run in findings.runs)
    return found._replace(
        error=(found.error + rounding).clip(min=_LEAST_ERROR, max=1),
        log_z=found.log_z + shortfall,
        log_z_error=found.log_z_error + shortfall + rounding,
    )


def _weigh(
    network: GeneralNetwork, factors: Factors, reduction: Reduction, findings: Findings
) -> Answer:
    with predicting(len(factors.edge_variable)):
        graph = estimates(factors, reduction, findings).to(network.device)
        prediction = network(graph)
        converged = False
        if findings.runs:
            own = statistics(graph)
            converged = chains_agree(own)
            prediction = guarded(prediction, graph, own)
    return Answer(
        prediction.probabilities.cpu().numpy(),
        prediction.error.double().cpu().numpy(),
        prediction.log_z.item(),
        prediction.log_z_error.item(),
        converged,
        findings.sampled() if findings.runs else findings.bp.beliefs,
    )


def _without_runs(
    network: GeneralNetwork, factors: Factors, reduction: Reduction, findings: Findings
) -> Answer:
    """BP's fixed points by their Bethe weights, as far as the search vouches for them."""
    bp = findings.bp
    modes = findings.modes
    weighed = None
    share = 0.0
    error = np.zeros(len(findings.core.unary))
    log_z_error = 0.0
    if modes.found and not modes.is_unique:
        weighed = weigh_by_bethe(bp, modes.heavy()[:MOST_MODES])
        share = 1.0 if bp.is_settled and not modes.is_cut_short else 1 - modes.unconfirmed
        beliefs = blend(bp.beliefs, weighed.beliefs, share)
        error = weighed.error + doubts(findings.core, modes)
        error += (1 - share) * np.abs(bp.beliefs.states - weighed.beliefs.states)
        log_z = max(weighed.log_z, bp.log_z if share < 0.5 else -np.inf)
        log_z_error = weighed.log_z_error + modes.unconfirmed * (1 + abs(log_z - bp.log_z))
        bp = bp._replace(beliefs=beliefs, log_z=log_z)

    found = _weigh(network, factors, reduction, findings._replace(bp=bp))
    if findings.bp.is_settled or share > 0.5:
        # With nothing to weigh, the network only states the error.
        states = reduction.expand(bp.beliefs).states.clip(min=np.finfo(float).tiny)
        moved = _largest(factors, np.abs(states - found.probabilities))
        found = found._replace(
            probabilities=states,
            error=np.maximum(found.error, moved),
            log_z=bp.log_z,
            log_z_error=found.log_z_error + abs(found.log_z - bp.log_z),
        )
    if error.any():
        error = found.error + _carried(factors, reduction, bp.beliefs, error)
        found = found._replace(error=error.clip(max=1))
    if modes.is_cut_short:
        found = found._replace(error=found.error.clip(min=_UNSEARCHED_ERROR))
    if findings.core.has_zero().any():  # Constraints carry a mistake of BP's to any variable.
        found = found._replace(error=found.error.clip(min=found.error.mean()))
        if not findings.possible:  # There may be no distribution at all.
            found = found._replace(error=np.ones(factors.num_variables))
            log_z_error = np.inf
    return found._replace(
        log_z_error=found.log_z_error + log_z_error, weighed=weighed, share_of_modes=share
    )


def _with_modes(
    runs: Answer, weighed: Weighed, factors: Factors, reduction: Reduction, findings: Findings
) -> Answer:
    """Two answers compete: that of the runs, and the modes plus what the runs saw outside them.

    Each bar first widens to take in the weight that only the other has seen. The answer with the
    narrower bars then prevails.
    """
    core = findings.core
    # A light mode needs no weighing, but it does account for the runs that are stuck in it.
    known = [*weighed.by_mode, *(mode.beliefs for mode in findings.modes.found if mode.is_sharp)]
    states = [run.draws[:: -(-len(run.draws) // _STATES_COMPARED)] for run in findings.runs]
    inside = float(are_typical(core, np.concatenate(states), known).mean())
    seen = _seen_by_runs(runs, findings)
    share, share_error = _share_of_modes(seen, weighed, inside)
    # However typical the runs' states look, modes that fall short of the runs' Z lack some of it.
    least = max(findings.annealed_log_z - _ANNEALING_OVERSHOOT, runs.log_z - 2 * runs.log_z_error)
    most = np.exp(min(weighed.log_z + min(weighed.log_z_error, 0.5) - least, 0))
    # What the runs say matters less, the more the modes outweigh all that they found.
    relevance = np.exp(min(seen.log_z + seen.log_z_error - weighed.log_z, 0))
    # As much weight as the modes' Z is unsure by may lie where only the runs have been.
    share_error += relevance * min(1.5 * weighed.log_z_error, 0.5)
    share = min(share, most)
    share_error = min(share_error, most)
    unvouched = _unvouched(weighed, findings)

    in_modes = reduction.expand(weighed.beliefs).states
    rival = share * in_modes + (1 - share) * runs.probabilities
    own_error = weighed.error + doubts(core, findings.modes._replace(unconfirmed=unvouched))
    apart = _largest(factors, np.abs(in_modes - runs.probabilities))
    rival_error = share * _carried(factors, reduction, weighed.beliefs, own_error)
    rival_error += (
        min(max(1 - share + share_error, unvouched), 1) * runs.error + share_error * apart
    )

    gap = share * apart
    runs_lack = _largest(factors, rival - _LACKING * runs.probabilities) > runs.error
    beyond = runs.beliefs.states - reduce(np.maximum, known)
    modes_lack = _carried(factors, reduction, runs.beliefs, beyond.clip(min=0)) > runs.error
    runs_error = np.where(runs_lack, gap, np.where(modes_lack, 0, gap - rival_error))
    runs_error = np.maximum(runs.error, runs_error)
    disputed = np.where(modes_lack, gap, np.where(runs_lack, 0, gap - runs.error) * runs.converged)
    rival_error = np.maximum(rival_error, relevance * disputed)

    trust = _by_precision(relevance * rival_error, runs_error)
    rival_log_z = weighed.log_z - np.log(max(share, 1e-300))
    rival_log_z_error = share * (weighed.log_z_error + 2 * unvouched)
    rival_log_z_error += (1 - share) * runs.log_z_error
    log_z, log_z_error = _merged_log_z(runs, rival_log_z, rival_log_z_error)
    if unvouched > 0.5 and inside < 0.5:  # Each start finds new weight, and there may be far more.
        log_z_error += abs(log_z - runs.log_z)
    if inside > 0.5 and not runs.converged:  # A ladder that has not mixed can overshoot.
        log_z_error = max(log_z_error, log_z - weighed.log_z)
    error = (trust * rival_error + (1 - trust) * runs_error).clip(max=1)
    is_narrow = error.mean() < _CONVERGED_ERROR
    return Answer(
        trust * rival + (1 - trust) * runs.probabilities + np.finfo(float).tiny,
        error,
        log_z,
        log_z_error,
        bool(is_narrow if trust > 0.5 else runs.converged and (is_narrow or not runs_lack.any())),
        blend(runs.beliefs, weighed.beliefs, trust * share),
        weighed,
        trust * share,
    )


def _seen_by_runs(runs: Answer, findings: Findings) -> Answer:
    """With the log Z of what the runs found. The network's also allows for what they missed."""
    highest = max(run.diagnostics.log_z for run in findings.runs) + _MOST_SHORTFALL
    error = min(runs.log_z_error, _MOST_SHORTFALL)
    return runs._replace(log_z=min(runs.log_z, highest), log_z_error=error)


def _share_of_modes(runs: Answer, weighed: Weighed, inside: float) -> tuple[float, float]:
    """The share of Z that lies in the modes, and its bar, given that of the runs' states."""
    log_odds = weighed.log_z - runs.log_z - np.log(max(1 - inside, 1e-300))
    share = float(expit(log_odds))
    reach = (runs.log_z_error + weighed.log_z_error) * np.array([-1, 1])
    # The rest follows the runs, although they were inside the modes for some of the time.
    return share, np.abs(expit(log_odds + reach) - share).max() + share * (1 - share) * inside


def _unvouched(weighed: Weighed, findings: Findings) -> float:
    """The share of the modes' weight that was found only once, or that no chain has weighed."""
    log_weighed = logsumexp([mode.log_z for mode in weighed.modes])
    left_out = 1 - np.exp(log_weighed - findings.modes.log_z)
    return float(np.clip(findings.modes.unconfirmed + left_out, 0, 1))


def _merged_log_z(runs: Answer, log_z: float, error: float) -> tuple[float, float]:
    """Annealing falls short far more often than it overshoots, so a clear lead decides."""
    if log_z - runs.log_z > runs.log_z_error + error:
        return log_z, error
    doubted = error if log_z > runs.log_z else 2 * error
    trust = _by_precision(np.array(doubted), np.array(runs.log_z_error))
    merged = trust * log_z + (1 - trust) * runs.log_z
    return merged, trust * error + (1 - trust) * runs.log_z_error


def _by_precision(errors: Floats, others: Floats) -> float:
    """The weight of an estimate with these errors, in its mean with another."""
    own, other = (np.mean(one**2) + 1e-300 for one in (errors, others))
    return float(other / (own + other))


def _is_forest(core: Factors) -> bool:
    links = len(core.edge_variable) - core.num_factors
    return links < core.num_variables and links + core.parts().max() + 1 == core.num_variables


def _largest(factors: Factors, of_states: Floats) -> Floats:
    return np.maximum.reduceat(of_states, factors.state_start[:-1])


def _carried(factors: Factors, reduction: Reduction, beliefs: Beliefs, errors: Floats) -> Floats:
    """From errors of the core's states to errors of all variables.

    A variable that was summed out takes the largest error of those that it hangs from.
    """
    core = reduction.core
    of_variables = _largest(core, errors)
    if not reduction.steps:
        return of_variables
    of_factors = np.maximum.reduceat(of_variables[core.edge_variable], core.edge_start[:-1])
    scaled = Beliefs(
        beliefs.states * of_variables[owners(core.state_start)],
        beliefs.entries * of_factors.repeat(core.table_sizes),
    )
    # Expanding is linear, but for the certain states that it adds.
    certain = reduction.expand(Beliefs(*map(np.zeros_like, beliefs))).states
    return np.add.reduceat(reduction.expand(scaled).states - certain, factors.state_start[:-1])
