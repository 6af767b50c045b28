"""From the measured rows to tables."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.modes.measures import Row
from benchmarks.reproduction import markdown_table

_TIE = 1e-5  # between two log scores
_PEER, _ON, _OFF = "toulbar2, 5 s", "network on, 1 s", "network off, 1 s"


def sections(found: dict[str, list[Row]], scores_file: Path) -> dict[str, str]:
    rows = pd.DataFrame(found["toulbar2"] + found["timed"] + found["fixed"])
    known = pd.read_csv(scores_file, index_col="instance")[["published", "toulbar2_5s"]].max(axis=1)
    known.index = known.index.str.removesuffix(".uai")
    scores, is_map = _by_model(rows), rows.model.isin(known.index)
    highest = pd.concat([scores.max(axis=1), known], axis=1).max(axis=1)
    ours, claimed = rows.method != _PEER, rows.bound.where(~rows.proved, rows.score)
    false_claims = (claimed < rows.model.map(highest) - _TIE)[ours].sum()
    shortfall = scores["max-product, unpolished"] - scores["network, unpolished"]
    left_out = pd.DataFrame(found["left-out"])
    groups = {"UAI MAP": rows[is_map], "Promedus and linkage": rows[~is_map]}
    return {
        "Scores": scores.round(3).to_string(),
        "UAI MAP models": _summary(rows[is_map], known),
        "Promedus and linkage": _summary(rows[~is_map], highest),
        "Checks": f"Bounds or proofs below a known score: {false_claims}. "
        f"Unpolished and worse than max-product: {(shortfall > _TIE).sum()}.",
        "The network on and off": _contests(groups | dict(list(left_out.groupby("family")))),
        "After `fit`": _tuning(_by_model(pd.DataFrame(found["fit"]))),
        "`VMPNN`, fitted": fitted_gaps(found["families"]),
    }


def _by_model(rows: pd.DataFrame, column: str = "score") -> pd.DataFrame:
    return rows.pivot(index="model", columns="method", values=column)[rows.method.unique()]


def _summary(rows: pd.DataFrame, best: pd.Series) -> str:
    scores, proved, seconds = (_by_model(rows, key) for key in ("score", "proved", "seconds"))
    gaps = scores.rsub(best[scores.index], axis=0).div(best[scores.index].abs(), axis=0)
    header = [f"of {len(scores)}", "at least toulbar2's", "within 0.2%", "median gap", "worst gap"]
    lines = [
        [
            method,
            str((scores[method] >= scores[_PEER] - _TIE).sum()),
            str((gaps[method] <= 0.002).sum()),
            f"{gaps[method].median():.2%}",
            f"{gaps[method].max():.1%}",
            f"{proved[method].sum()} ({(proved[method] & proved[_PEER]).sum()})",
            f"{seconds[method].median():.2f}",
            f"{seconds[method].max():.2f}",
        ]
        for method in scores
    ]
    return markdown_table([*header, "proved (of toulbar2's)", "median s", "most s"], lines)


def _contests(groups: dict[str, pd.DataFrame]) -> str:
    def line(name: str, scores: pd.DataFrame) -> list[str]:
        wins, losses = scores[_ON] > scores[_OFF] + _TIE, scores[_OFF] > scores[_ON] + _TIE
        return [name, *(str(own.sum()) for own in (wins, ~wins & ~losses, losses))]

    lines = [line(name, _by_model(rows)) for name, rows in groups.items()]
    return markdown_table(["models", "wins", "ties", "losses"], lines)


def _tuning(scores: pd.DataFrame) -> str:
    gaps = scores.rsub(scores.exact, axis=0).div(np.abs(scores.exact), axis=0)
    lines = [
        [method, f"{gaps[method].mean():.3%}", str((gaps[method] < 1e-9).sum())]
        for method in scores.columns.drop("exact")
    ]
    return markdown_table(["unpolished", "mean gap", f"optimal, of {len(scores)}"], lines)


def fitted_gaps(found: list[Row]) -> str:
    """Tabulate each method's mean gap to the best score, and its median time."""
    lines = []
    for family, rows in pd.DataFrame(found).groupby("family", sort=False):
        scores = _by_model(rows)
        gaps = scores.drop(columns="exact").rsub(scores.exact, axis=0).mean()
        times = 1000 * _by_model(rows, "seconds").median()
        cells = [f"{gap:.2f} in {times[method]:.0f} ms" for method, gap in gaps.items()]
        lines.append([family, *cells, f"{rows.fit_seconds.iloc[0]:.0f}"])
    return markdown_table(["family", *gaps.index, "fit, s"], lines)
