"""Accuracy and time on structured factors, beside exact answers that are found another way.

python -m benchmarks.structured [diagnosis] [count] [crops]
"""

import sys
import time
from collections.abc import Iterator

import numpy as np

import pgmgnn
from benchmarks import scenes
from benchmarks.reproduction import markdown_table
from pgmgnn import AutoInference, Count, FactorModel, GNNInference, NoisyOr, TruncatedLinear
from pgmgnn.engines.results import mean_hellinger

Row = tuple[str, str]


def timed(work):
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def diagnosis_model(diseases, widths, seed=0, leak=0.01):
    """The model, evidence that each finding is positive, the priors and the strengths."""
    random = np.random.default_rng(seed)
    priors = random.uniform(0.005, 0.08, diseases)
    strengths = np.zeros((len(widths), diseases))
    for row, width in zip(strengths, widths, strict=True):
        row[random.choice(diseases, width, replace=False)] = random.uniform(0.05, 0.9, width)
    findings = range(diseases, diseases + len(widths))
    scopes = [[*np.flatnonzero(row), at] for at, row in zip(findings, strengths, strict=True)]
    tables = [*(NoisyOr(row[row > 0], leak) for row in strengths), *np.log([1 - priors, priors]).T]
    model = FactorModel.from_factors(
        [2] * findings.stop, scopes + [[v] for v in range(diseases)], tables
    )
    return model, dict.fromkeys(findings, 1), priors, strengths


def quickscore(priors, strengths, leak=0.01):
    """Each disease's posterior when all findings are positive (Heckerman), in long doubles."""
    subsets = np.indices([2] * len(strengths)).reshape(len(strengths), -1).T
    spared = np.exp(subsets @ np.log1p(-strengths.astype(np.longdouble)))
    each = 1 - priors.astype(np.longdouble) + priors * spared
    terms = (np.longdouble(leak) - 1) ** subsets.sum(axis=1) * each.prod(axis=1)
    return (terms @ (priors * spared / each) / terms.sum()).astype(float)


def diagnosis() -> Iterator[Row]:
    for engine in AutoInference, GNNInference:
        engine(diagnosis_model(100, [30] * 14, 9)[0]).marginals({100: 1, 101: 1}, time_limit=1)
        misses = []
        times = []
        exact = 0
        for seed in range(5):
            widths = np.random.default_rng(seed).integers(25, 41, 14)
            model, evidence, priors, strengths = diagnosis_model(100, widths, seed)
            result, seconds = timed(lambda: engine(model).marginals(evidence, time_limit=1))  # noqa: B023
            misses.append(
                np.abs([result[v][1] for v in range(100)] - quickscore(priors, strengths)).max()
            )
            times.append(seconds)
            exact += result.exact
        work = (
            f"`{engine.__name__}`, 100 diseases, 14 positive findings, `time_limit=1`, five cases"
        )
        yield work, f"worst miss {max(misses):.1g}, {exact} exact, {np.median(times):.2f} s"


def count() -> Iterator[Row]:
    size = 10_000
    odds = np.random.default_rng(0).normal(size=size)
    tables = [Count(np.where(np.arange(size + 1) == 100, 0, -np.inf)), *np.c_[np.zeros(size), odds]]
    scopes = [range(size), *([v] for v in range(size))]
    for _ in range(2):
        pgmgnn.model.structure.PLANS.clear()
        model, building = timed(lambda: FactorModel.from_factors([2] * size, scopes, tables))
        result, solving = timed(AutoInference(model).marginals)
    ways = np.r_[0, np.full(100, -np.inf)]
    for own in odds:
        ways[1:] = np.logaddexp(ways[1:], ways[:-1] + own)
    yield (
        "exactly 100 of 10,000",
        f"log Z off by {abs(result.log_z - ways[-1]):.0e}; {building + solving:.2f} s in all",
    )


def crops() -> Iterator[Row]:
    costs = scenes.stereo_costs(200, 200, 48)
    random = np.random.default_rng(0)
    errors = {"LoopyBPInference": [], "GNNInference": []}
    for top, left in random.integers(190, size=(8, 2)):
        unary = -costs[top : top + 3, left : left + 6].reshape(-1, 48)
        smoothness = TruncatedLinear(scenes.STEREO_WEIGHT, scenes.STEREO_CAP)
        model = FactorModel.pairwise(unary, scenes.grid_edges(3, 6), smoothness)
        truth = pgmgnn.ExactInference(model).marginals()
        for name, own in errors.items():
            own.append(mean_hellinger(getattr(pgmgnn, name)(model).marginals(), truth))
    for name, own in errors.items():
        yield (
            f"`{name}`, eight 3x6 crops of 48 labels",
            f"mean error {np.mean(own):.4f}, worst {max(own):.4f}",
        )


if __name__ == "__main__":
    names = sys.argv[1:] or ["diagnosis", "count", "crops"]
    print(
        markdown_table(["work", "measured"], [row for name in names for row in globals()[name]()])
    )
