"""Figures 3, 4 and 5 of Granade et al."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.granade_training import Plan, Score, label

# Blues for the variable mapping, oranges for the message mapping, and greys for the rest.
_COLOURS = ["#08519c", "#6baed6", "#a63603", "#f16913", "#fdae6b", "#252525", "#bdbdbd", "#737373"]
_TOP_SCORE = 6.0


def draw_scores(plan: Plan, scores: dict[str, dict[str, list[Score]]], path: Path) -> None:
    figure = Figure(figsize=(9, 1 + 2.4 * len(plan.sizes)), layout="constrained")
    for axes, n in zip(
        figure.subplots(len(plan.sizes), squeeze=False).flat, plan.sizes, strict=True
    ):
        cases = [label((structure, n)) for structure in plan.structures]
        values = {
            method: np.array([[run["mean_of_log"] for run in by_case[case]] for case in cases])
            for method, by_case in scores.items()
        }
        _grouped_bars(axes, plan, values)
        for bar in axes.patches:
            if bar.get_height() > _TOP_SCORE:
                place = bar.get_center()[0], _TOP_SCORE
                axes.text(*place, f"{bar.get_height():.1f}", ha="center", va="bottom", fontsize=8)
        axes.set(ylim=(0, _TOP_SCORE), ylabel=f"n = {n}\nmean of -log10 KL")
    _save(figure, path)


def draw_times(plan: Plan, times: dict[str, list[float]], path: Path) -> None:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    axes = figure.subplots()
    _grouped_bars(axes, plan, {method: np.array(row)[:, None] for method, row in times.items()})
    axes.set(ylabel=f"milliseconds per graph, n = {plan.sizes[0]}")
    _save(figure, path)


def _grouped_bars(axes: Axes, plan: Plan, values: dict[str, np.ndarray]) -> None:
    """Each method's values are (structures, seeds). A whisker spans the seeds."""
    width, groups = 0.84 / len(values), np.arange(len(plan.structures))
    for index, (method, seeds) in enumerate(values.items()):
        places = groups + width * (index - (len(values) - 1) / 2)
        axes.bar(places, seeds.mean(axis=1), width, label=method, color=_COLOURS[index])
        axes.vlines(places, seeds.min(axis=1), seeds.max(axis=1), color="black", linewidth=1)
    axes.set_xticks(groups, plan.structures)
    axes.grid(axis="y", color="0.9")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


def _save(figure: Figure, path: Path) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110)
