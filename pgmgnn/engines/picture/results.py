"""Pictures of results."""

import io
from collections.abc import Sequence
from typing import cast

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import entr

from pgmgnn.errors import TooLargeError
from pgmgnn.model.arrays import Floats, starts
from pgmgnn.model.domain import Domain

_DEFAULT_BARS = 40
_MOST_BARS = 200
_MOST_SEGMENTS = 20
_SMALLEST_ERROR = 1e-6


def plot_marginals(
    domain: Domain,
    probabilities: Floats,
    errors: Floats | None,
    positions: Sequence[int] | None,
    ax: Axes | None,
) -> Axes:
    """A variable's error bar stands at the inner edge of its likeliest state."""
    start = starts(domain.cardinalities)
    title = ""
    if positions is None:
        entropy = np.add.reduceat(entr(probabilities), start[:-1])
        positions = np.sort(np.argsort(-entropy, kind="stable")[:_DEFAULT_BARS]).tolist()
        if len(domain) > _DEFAULT_BARS:
            title = f"The {_DEFAULT_BARS} least certain of {len(domain):,} variables"
    if len(positions) > _MOST_BARS:
        raise TooLargeError(f"a plot holds at most {_MOST_BARS} variables; use to_frame()")
    if ax is None:
        _, ax = plt.subplots(figsize=(7, 1 + 0.28 * len(positions)), layout="constrained")

    palette = plt.get_cmap("Set3")
    for row, position in enumerate(positions):
        shares = probabilities[start[position] : start[position + 1]]
        states = domain.states(position)
        shown = np.argsort(-shares)[:_MOST_SEGMENTS]
        lefts = np.cumsum(shares) - shares
        ax.barh(row, 1, color="0.9")
        ax.barh(
            row,
            shares[shown],
            left=lefts[shown],
            color=palette(shown % palette.N),
            edgecolor="white",
        )
        if errors is not None and errors[position] > 0:
            edges = lefts[shown[0]], lefts[shown[0]] + shares[shown[0]]
            inner = min(edges, key=lambda edge: abs(edge - 0.5))
            ax.errorbar(inner, row + 0.3, xerr=errors[position], color="0.2", lw=1, capsize=2)
        for value in shown:
            label = f"{states[value]} {shares[value]:.0%}"
            if shares[value] > 0.016 * len(label):
                centre = lefts[value] + shares[value] / 2
                ax.text(centre, row, label, ha="center", va="center", size=8, parse_math=False)
    ax.set_yticks(
        range(len(positions)), [str(domain.variables[at]) for at in positions], parse_math=False
    )
    ax.set(xlim=(0, 1), ylim=(len(positions) - 0.5, -0.5), xlabel="probability", title=title)
    return ax


def picture_bytes(ax: Axes, suffix: str) -> bytes:
    """Render and close the figure of these axes, as a file with a suffix such as ".png"."""
    figure = cast(Figure, ax.figure)
    content = io.BytesIO()
    figure.savefig(content, format=suffix[1:].lower(), dpi=150)
    plt.close(figure)
    return content.getvalue()


def plot_comparison(table: pd.DataFrame) -> Figure:
    """Bars of the columns `error` and `seconds`, for each `model` and `engine`."""
    models = table["model"].unique()
    engines = table["engine"].unique()
    figure = Figure((9, 1.5 + 0.25 * len(table)), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    height = 0.8 / len(engines)
    labels = {"error": "mean Hellinger distance from the exact marginals", "seconds": "seconds"}
    for ax, (column, label) in zip(axes, labels.items(), strict=True):
        values = table.pivot(index="model", columns="engine", values=column).loc[models, engines]
        for index, engine in enumerate(engines):
            rows = np.arange(len(models)) - 0.4 + (index + 0.5) * height
            bars = ax.barh(rows, values[engine].fillna(0), height, label=engine)
            texts = ["n/a" if np.isnan(value) else f"{value:.2g}" for value in values[engine]]
            ax.bar_label(bars, texts, padding=2, size=8)
        ax.set_xlabel(label)
        ax.set_xlim(0, 1.15 * max(values.fillna(0).to_numpy().max(), _SMALLEST_ERROR))
    axes[0].set_yticks(range(len(models)), models, parse_math=False)
    axes[0].invert_yaxis()
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=len(engines)
    )
    return figure
