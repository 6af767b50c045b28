"""Accuracy and time on wide noisy-OR factors, beside exact answers that are found another way."""

import time
from collections.abc import Iterator

import numpy as np

from benchmarks.reproduction import markdown_table
from pgmgnn import AutoInference, FactorModel, GNNInference, NoisyOr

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


if __name__ == "__main__":
    print(markdown_table(["work", "measured"], list(diagnosis())))
