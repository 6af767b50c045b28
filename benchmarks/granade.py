"""Reproduce the three experiments of Granade et al., and score the shipped gated checkpoints.

An interrupted run goes on from its last finished measurement.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from benchmarks import granade_baselines as baselines
from benchmarks.granade_figures import draw_scores, draw_times
from benchmarks.granade_training import QUICK, Plan, Score, combined, in_sample, label, score
from benchmarks.reproduction import Workspace, markdown_table
from pgmgnn.nn.architectures import to_network
from pgmgnn.nn.checkpoint import Checkpoint
from pgmgnn.training.recipes.gated import VARIANTS

Scores = dict[str, dict[str, list[Score]]]  # by method, by case, by seed


def main(arguments: Sequence[str] | None = None) -> None:
    work = Workspace.from_command_line("granade", __doc__, arguments)
    plan = QUICK if work.quick else Plan()
    experiments = {
        "in-sample": run_in_sample(work, plan),
        "combined": run_combined(work, plan),
        "shipped": run_shipped(work, plan),
    }
    references = run_references(work, plan)
    times = work.once("times", baselines.milliseconds_per_graph, plan)

    sections = {name: score_table(plan, found | references) for name, found in experiments.items()}
    sections["combined, by seed"] = seed_table(plan, experiments["combined"])
    sections["milliseconds per graph"] = markdown_table(
        ["method", *plan.structures],
        ([method, *(f"{time:.2f}" for time in row)] for method, row in times.items()),
    )
    for name in ("in-sample", "combined"):
        draw_scores(plan, experiments[name] | references, work.folder / f"granade-{name}.png")
    draw_times(plan, times, work.folder / "granade-time.png")
    work.publish(sections)


def run_in_sample(work: Workspace, plan: Plan) -> Scores:
    return {
        variant: {
            label(case): [
                work.once(f"in-sample-{variant}-{label(case)}", in_sample, plan, variant, case)
            ]
            for case in plan.cases
        }
        for variant in VARIANTS
    }


def run_combined(work: Workspace, plan: Plan) -> Scores:
    scores = {}
    for variant in VARIANTS:
        runs = [
            work.once(f"combined-{variant}-seed{seed}", combined, plan, variant, seed)
            for seed in range(plan.seeds)
        ]
        scores[variant] = {case: [run[case] for run in runs] for case in runs[0]}
    return scores


def run_shipped(work: Workspace, plan: Plan) -> Scores:
    def measure(name: str) -> dict[str, list[Score]]:
        network = to_network(Checkpoint.load(name))
        return {
            label(case): [score(network.log_odds, case, plan.test_models)] for case in plan.cases
        }

    return {name: work.once(name, measure, name) for name in map("ising-{}".format, VARIANTS)}


def run_references(work: Workspace, plan: Plan) -> Scores:
    def on_each_case(method: partial[Score]) -> dict[str, list[Score]]:
        return {label(case): [method(case)] for case in plan.cases}

    return {
        "loopy BP": work.once("bp", on_each_case, partial(baselines.tuned_bp, plan)),
        "always 0.5": work.once("trivial", on_each_case, partial(baselines.always_half, plan)),
    }


def score_table(plan: Plan, scores: Scores) -> str:
    """Each cell is the mean of -log10 KL, and in brackets -log10 of the mean KL."""

    def cell(seeds: list[Score]) -> str:
        means = np.mean([(seed["mean_of_log"], seed["log_of_mean"]) for seed in seeds], axis=0)
        return "{:.2f} ({:.2f})".format(*means)

    return "\n\n".join(
        markdown_table(
            [f"n = {n}", *plan.structures],
            (
                [method, *(cell(by_case[label((structure, n))]) for structure in plan.structures)]
                for method, by_case in scores.items()
            ),
        )
        for n in plan.sizes
    )


def seed_table(plan: Plan, scores: Scores) -> str:
    """The mean of -log10 KL over all cases."""
    rows = []
    for variant, by_case in scores.items():
        seeds = np.mean([[run["mean_of_log"] for run in runs] for runs in by_case.values()], axis=0)
        rows.append([variant, *(f"{x:.2f}" for x in (*seeds, seeds.mean(), np.ptp(seeds)))])
    header = ["variant", *(f"seed {seed}" for seed in range(plan.seeds)), "mean", "range"]
    return markdown_table(header, rows)


if __name__ == "__main__":
    main()
