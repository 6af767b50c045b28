"""Track a cart from a noisy sensor that drops out, with a dynamic Bayesian network."""

import matplotlib.pyplot as plt
import numpy as np
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DynamicBayesianNetwork

from pgmgnn import AutoInference, FactorModel

cells = np.arange(50)
speeds = np.array([-1, 0, 1])
steps = 60
steps_ahead = 10
outage = range(25, 40)


def cpd(child, weights, parents=()):
    table = (weights / weights.sum(axis=0)).reshape(len(weights), -1)
    return TabularCPD(child, len(weights), table, list(parents), weights.shape[1:])


moved = cells[:, None, None] == (cells[:, None] + speeds).clip(0, cells[-1])
sensed = np.exp(-((cells[:, None] - cells) ** 2) / (2 * 3**2)) + 0.01
network = DynamicBayesianNetwork(
    [
        (("place", 0), ("reading", 0)),
        (("place", 0), ("place", 1)),
        (("speed", 0), ("place", 1)),
        (("speed", 0), ("speed", 1)),
    ]
)
network.add_cpds(
    cpd(("place", 0), np.exp(-((cells - 25) ** 2) / 50)),
    cpd(("speed", 0), np.ones(3)),
    cpd(("reading", 0), sensed, [("place", 0)]),
    cpd(("place", 1), moved, [("place", 0), ("speed", 0)]),
    cpd(("speed", 1), np.eye(3) + 0.05, [("speed", 0)]),
)

# One draw from the network stands in for the real cart and its sensor.
unrolled = FactorModel.from_pgmpy(network, steps=steps + steps_ahead)
world = AutoInference(unrolled).sample(1, seed=3).iloc[0]
truth = np.array([world["place", step] for step in range(steps + steps_ahead)])
readings = {step: world["reading", step] for step in range(steps) if step not in outage}

# A stream takes the readings as they come, and can look ahead.
infer = AutoInference(network)
stream = infer.stream()
filtered = []
for step in range(steps):
    findings = {"reading": readings[step]} if step in readings else {}
    filtered.append(stream.update(findings)["place"])
forecasts = [stream.forecast(ahead)["place"] for ahead in range(1, steps_ahead + 1)]

# Afterwards, a query uses all the readings for every step.
evidence = {("reading", step): reading for step, reading in readings.items()}
marginals = infer.marginals(evidence)
smoothed = [marginals["place", step] for step in range(steps)]
best = infer.map_query(evidence=evidence)

misses = [np.abs(beliefs @ cells - truth[:steps]).mean() for beliefs in (filtered, smoothed)]
print("mean miss in cells: {:.1f} filtering, {:.1f} smoothing".format(*misses))
print(f"log-likelihood of the readings: {stream.log_likelihood:.1f}")

panels = {
    "stream(): the readings so far, and then a forecast": filtered + forecasts,
    "marginals(): all the readings": smoothed,
}
figure, axes = plt.subplots(1, 2, figsize=(10, 3.2), sharey=True, layout="constrained")
for ax, (title, beliefs) in zip(axes, panels.items(), strict=True):
    ax.imshow(np.transpose(beliefs), cmap="Blues", vmax=0.3, origin="lower", aspect="auto")
    ax.plot(truth[: len(beliefs)], "k", linewidth=1, label="truth")
    ax.plot(list(readings), list(readings.values()), "C3.", markersize=4, label="readings")
    ax.set(title=title, xlabel="step")
axes[0].axvline(steps - 0.5, color="gray", linestyle=":")
axes[0].set_ylabel("place")
axes[1].plot([best["place", step] for step in range(steps)], "C1--", label="best path")
axes[1].legend()
figure.savefig("tracking.png", dpi=100)
