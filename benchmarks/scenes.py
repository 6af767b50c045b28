"""Generated problems of the kinds that structured factors are for. Peers read these too."""

import numpy as np


def grid_edges(rows, columns):
    cells = np.arange(rows * columns).reshape(rows, columns)
    pairs = (cells[:, :-1], cells[:, 1:]), (cells[:-1], cells[1:])
    return np.concatenate([np.stack([a.ravel(), b.ravel()], axis=1) for a, b in pairs])


def grid_arrays(side, states):
    """Potts couplings of either sign, with random unaries."""
    random, edges = np.random.default_rng(0), grid_edges(side, side)
    tables = random.normal(0, 0.5, (len(edges), 1, 1)) * (2 * np.eye(states) - 1)
    return random.normal(0, 0.5, (side * side, states)), edges, tables


def planar_glass(side):
    """The edges of a square grid, and a coupling of either sign for each."""
    edges = grid_edges(side, side)
    return edges, np.random.default_rng(0).uniform(-3, 3, len(edges))


STEREO_WEIGHT, STEREO_CAP = 0.6, 4


def stereo_costs(rows, columns, labels, seed=0):
    """(rows, columns, labels) costs of matching two noisy views of slanted, textured patches."""
    random, (y, x) = np.random.default_rng(seed), np.indices((rows, columns))
    depth = 0.15 + 0.2 * y / rows
    for level in np.linspace(0.4, 0.85, 7):
        top, left, height, width = random.uniform([0, 0, 0.1, 0.1], [1, 1, 0.25, 0.25])
        inside = np.hypot((y / rows - top) / height, (x / columns - left) / width) < 1
        depth = np.where(inside, level + 0.1 * x / columns, depth)
    texture = random.normal(size=(rows, columns + labels, 3)).cumsum(axis=1)
    seen = texture[y, x + (depth * labels).astype(int)] + random.normal(0, 0.7, (rows, columns, 3))
    shifted = np.stack([texture[y, x + shift] for shift in range(labels)], axis=2)
    return np.minimum(np.abs(shifted - seen[:, :, None]).sum(axis=3), 5)


def stereo_energy(costs, labels):
    jumps = (np.minimum(np.abs(np.diff(labels, axis=axis)), STEREO_CAP).sum() for axis in (0, 1))
    return np.take_along_axis(costs, labels[..., None], 2).sum() + STEREO_WEIGHT * sum(jumps)


def hmm_arrays(states, steps, symbols=20):
    """Start, transition and emission probabilities, and what was seen."""
    random = np.random.default_rng(0)
    start, *move = random.dirichlet(np.full(states, 0.5), states + 1)
    emit = random.dirichlet(np.full(symbols, 0.5), states)
    return start, np.array(move), emit, random.integers(symbols, size=steps)


def photograph(side, labels, noise=0.2):
    """(pixels, labels) log likelihoods of the shades of matplotlib's portrait, seen in noise."""
    from matplotlib.cbook import get_sample_data
    from PIL import Image

    shades = np.linspace(0.1, 0.85, labels)
    image = Image.open(get_sample_data("grace_hopper.jpg")).convert("L").resize((side, side))
    clean = shades[np.abs(np.reshape(image, (-1, 1)) / 255 - shades).argmin(axis=1)]
    seen = clean + np.random.default_rng(0).normal(0, noise, side * side)
    return -((seen[:, None] - shades) ** 2) / (2 * noise**2)
