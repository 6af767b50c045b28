"""The time, accuracy and error bars of `stream()`.

python -m benchmarks.streams [chain] [coupled] [bars]
"""

import sys
import time
import warnings
from collections.abc import Iterator

import numpy as np
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DynamicBayesianNetwork
from scipy.special import expit

from benchmarks.structured import Row
from pgmgnn import AutoInference, ExactInference, FactorModel


def network_of(tables: dict) -> DynamicBayesianNetwork:
    """From a dict of (child, *parents) to a table with an axis for each."""
    network = DynamicBayesianNetwork(
        [(parent, child) for child, *parents in tables for parent in parents]
    )
    for (child, *parents), table in tables.items():
        size, *sizes = np.shape(table)
        network.cpds.append(TabularCPD(child, size, np.reshape(table, (size, -1)), parents, sizes))
    return network


def hidden_markov_model(states: int, symbols: int, seed: int = 0) -> DynamicBayesianNetwork:
    random = np.random.default_rng(seed)
    move = random.dirichlet(np.ones(states), states).T + np.eye(states)
    return network_of(
        {
            (("x", 0),): random.dirichlet(np.ones(states)),
            (("x", 1), ("x", 0)): move / 2,
            (("y", 0), ("x", 0)): random.dirichlet(np.full(symbols, 0.5), states).T,
        }
    )


def coupled_chains(
    count: int, stay: float = 1.5, pull: float = 0.5, sensor: float = 0.75, bias: float = 0.0
) -> DynamicBayesianNetwork:
    """A ring of binary chains. Each leans toward its own last state and its neighbours'."""
    own, left, right = 2 * np.indices((2, 2, 2)) - 1
    rises = expit(stay * own + pull * (left + right) + bias)
    tables = {}
    for index in range(count):
        name = f"x{index}"
        parents = [(f"x{(index + shift) % count}", 0) for shift in (0, -1, 1)]
        tables[((name, 0),)] = [1 - expit(bias), expit(bias)]
        tables[(name, 1), *parents] = [1 - rises, rises]
        tables[(f"y{index}", 0), (name, 0)] = [[sensor, 1 - sensor], [1 - sensor, sensor]]
    return network_of(tables)


def readings(network: DynamicBayesianNetwork, steps: int, gaps: float = 0.0) -> list[dict]:
    """The findings of each step of one run. The sensors' names start with y."""
    run = ExactInference(FactorModel.from_pgmpy(network, steps=steps)).sample(1).iloc[0]
    random = np.random.default_rng(0)
    findings = [{} for _ in range(steps)]
    for (name, step), state in run.items():
        if name.startswith("y") and random.random() >= gaps:
            findings[step][name] = state
    return findings


def follow(stream, findings: list[dict], names: list[str]) -> tuple[np.ndarray, ...]:
    """For each step: these variables' chances of state 1, their errors, and its CPU seconds."""
    chances, errors, seconds = [], [], []
    for seen in findings:
        began = time.process_time()
        result = stream.update(seen)
        seconds.append(time.process_time() - began)
        chances.append([result[name][1] for name in names])
        errors.append([result.error[name] for name in names])
    return np.array(chances), np.array(errors), np.array(seconds)


def accuracy(chances: np.ndarray, errors: np.ndarray, truth: np.ndarray) -> str:
    misses = np.abs(chances - truth)
    return (
        f"mean miss {misses.mean():.4f}, mean bar {errors.mean():.4f}, "
        f"bars cover {(misses <= errors + 1e-12).mean():.0%}"
    )


def chain(steps: int = 100_000) -> Iterator[Row]:
    network = hidden_markov_model(10, 10)
    seconds = follow(AutoInference(network).stream(), readings(network, steps), ["x"])[2]
    first, *_, last = 1e6 * seconds.reshape(10, -1).mean(axis=1)
    yield (
        f"a chain of 10 states, {steps:,} steps",
        f"{first:.0f} microseconds a step in the first tenth, and {last:.0f} in the last",
    )


def long_particle_filter(
    findings: list[dict], count: int, particles: int, stay=1.5, pull=0.5, sensor=0.75
) -> np.ndarray:
    """A fully adapted filter for `coupled_chains`, which shares no code with the library."""
    random = np.random.default_rng(0)
    spins = random.choice(np.array([-1, 1], np.float32), (count, particles))
    chances = []
    for seen in findings:
        is_on = np.array([[seen[f"y{index}"]] for index in range(count)])
        if_on = np.where(is_on, sensor, 1 - sensor).astype(np.float32)
        rises = expit(stay * spins + pull * (np.roll(spins, 1, 0) + np.roll(spins, -1, 0)))
        likelihoods = rises * if_on + (1 - rises) * (1 - if_on)
        rises *= if_on / likelihoods
        weights = likelihoods.prod(axis=0).astype(float)
        weights /= weights.sum()
        chances.append(rises @ weights)
        points = (np.arange(particles) + random.random()) / particles
        rises = rises[:, weights.cumsum().searchsorted(points).clip(max=particles - 1)]
        spins = np.where(random.random(rises.shape, np.float32) < rises, *np.float32([1, -1]))
    return np.array(chances)


def coupled(steps: int = 5000, checked: int = 100, warm_up: int = 25) -> Iterator[Row]:
    """The reference is costly, so it starts shortly before the last steps, which it checks."""
    network = coupled_chains(30)
    findings = readings(network, steps)
    names = [f"x{index}" for index in range(30)]
    chances, errors, seconds = follow(AutoInference(network).stream(), findings, names)
    truth = long_particle_filter(findings[-checked - warm_up :], 30, 400_000)[warm_up:]
    _, second, *_, last = 1e3 * seconds.reshape(10, -1).mean(axis=1)
    work = f"30 coupled binary chains, {steps:,} steps"
    yield work, f"{second:.0f} ms a step in the second tenth, and {last:.0f} in the last"
    yield f"the last {checked} steps", accuracy(chances[-checked:], errors[-checked:], truth)


def bars(steps: int = 150) -> Iterator[Row]:
    """Ten chains have an exact answer, and a small memory limit makes the stream approximate."""
    names = [f"x{index}" for index in range(10)]
    for title, options, gaps in [
        ("as above", {}, 0.0),
        ("half of the readings lost", {}, 0.5),
        ("sharp sensors", {"sensor": 0.97}, 0.0),
        ("slow, with weak sensors", {"stay": 4, "pull": 0.3, "sensor": 0.6}, 0.0),
        ("strongly coupled, with weak sensors", {"stay": 1.5, "pull": 1.5, "sensor": 0.55}, 0.0),
        ("opposed", {"stay": 2, "pull": -1.2, "sensor": 0.65}, 0.2),
        ("rare faults that last", {"stay": 6, "pull": 0.5, "bias": -1, "sensor": 0.7}, 0.0),
    ]:
        network = coupled_chains(10, **options)
        findings = readings(network, steps, gaps)
        truth = follow(ExactInference(network).stream(), findings, names)[0]
        stream = AutoInference(network, memory_limit=2**13).stream()
        chances, errors, _ = follow(stream, findings, names)
        yield f"10 chains, {title}", accuracy(chances, errors, truth)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or ["chain", "coupled", "bars"]:
        for row in globals()[name]():
            print("|", " | ".join(row), "|", flush=True)
