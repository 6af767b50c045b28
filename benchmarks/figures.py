"""The accuracy page's two figures, from the rows that the other benchmarks keep."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

_STYLES = {
    "gnn": {"label": "GNNInference", "color": "C0", "marker": "o"},
    "chains": {"label": "its chains alone", "color": "C0", "linestyle": ":"},
    "bp": {"label": "loopy BP", "color": "C3", "marker": "s", "linestyle": ""},
}
_LEAST_ERROR = 1e-5
_COLUMNS = 5


def error_against_time(rows: pd.DataFrame) -> Figure:
    """One panel for each family. A point is drawn only for a limit at which all its models ran."""
    rows = rows.fillna({"time limit": 0})
    families = rows.family.unique()
    height = -(-len(families) // _COLUMNS)
    figure = Figure((11, 0.5 + 2 * height), layout="constrained")
    axes = figure.subplots(height, _COLUMNS, sharex=True, sharey=True).ravel()
    lines = {}
    for ax, family in zip(axes, families, strict=False):
        own = rows[rows.family == family]
        for engine, style in _STYLES.items():
            runs = own[own.engine == engine].groupby("time limit")
            points = runs[["seconds", "error"]].mean()[runs.model.nunique() == own.model.nunique()]
            if len(points):
                points = points.sort_values("seconds")
                error = points.error.clip(lower=_LEAST_ERROR)
                (lines[engine],) = ax.loglog(
                    points.seconds, error, ms=4, **{"label": engine} | style
                )
        ax.set_title(family, size=10)
        ax.grid(alpha=0.3)
    for ax in axes[len(families) :]:
        ax.remove()
    figure.legend(handles=list(lines.values()), loc="outside upper center", ncols=3)
    figure.supxlabel("CPU seconds", size=10)
    figure.supylabel("mean Hellinger distance", size=10)
    return figure


def stated_against_actual(rows: pd.DataFrame) -> Figure:
    rows = rows[(rows.engine == "gnn") & rows.pairs.notna()]
    groups = {"no limit": rows["time limit"].isna(), "with a limit": rows["time limit"].notna()}
    figure = Figure((9, 4.2), layout="constrained")
    for ax, (title, chosen) in zip(figure.subplots(1, 2, sharey=True), groups.items(), strict=True):
        bar, miss = np.concatenate(rows.pairs[chosen].tolist()).T.clip(_LEAST_ERROR / 10)
        ax.scatter(bar, miss, s=2, alpha=0.15, linewidths=0, label="a variable")
        bins = pd.Series(miss).groupby(10 ** ((3 * np.log10(bar)).round() / 3))
        ax.plot(
            bins.quantile(0.9)[bins.size() >= 30], "C1o-", ms=4, label="90% of misses lie below"
        )
        ax.axline((1e-3, 1e-3), (1, 1), color="black", linewidth=0.8, label="miss = stated error")
        ax.set(xscale="log", yscale="log", xlim=(_LEAST_ERROR, 1), ylim=(_LEAST_ERROR / 10, 1))
        ax.set(title=title, xlabel="stated error")
    figure.axes[0].set_ylabel("largest miss of a probability")
    figure.axes[0].legend(markerscale=2)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.figures", description=__doc__)
    parser.add_argument("rows", nargs="+", type=Path)
    parser.add_argument("--folder", type=Path, default=Path("docs/figures"))
    options = parser.parse_args()
    rows = pd.concat(map(pd.read_json, options.rows), ignore_index=True)
    error_against_time(rows).savefig(options.folder / "error-time.png", dpi=90)
    stated_against_actual(rows).savefig(options.folder / "error-bars.png", dpi=90)
