"""Scribbles: they name the classes, and the image's own modes give them their shape."""

from dataclasses import replace

import numpy as np

from napari_treecut.core.image import Array
from napari_treecut.core.model import Scribbles
from napari_treecut.tsmrf.classes import Classes
from napari_treecut.tsmrf.gaussians import Gaussians, Moments
from napari_treecut.tsmrf.points import Points

PRIOR_POWER = 0.5
"""Class shares are only estimated, so they count half."""
BREADTH = 0.02
"""The share of the image's variance that a class gets beyond that of its few dabs."""

_MAX_POINTS = 4096
_ROUNDS = 3
_LEAST_PART = 0.08


def thinned(scribbles: Scribbles) -> Scribbles:
    """Evenly spaced pixels of each class, few enough to fit in no time."""
    numbers = np.unique(scribbles.numbers)
    most = max(_MAX_POINTS // len(numbers), 64)
    owns = (np.flatnonzero(scribbles.numbers == number) for number in numbers)
    kept = np.concatenate([own[:: -(-len(own) // most)] for own in owns])
    return Scribbles(scribbles.points[:, kept], scribbles.numbers[kept])


def steered(points: Points, modes: Classes, marks: Array) -> Classes:
    """Classes 0..K-1, from the ``marks`` of the last points.

    A class gets a Gaussian in each mode that it was scribbled in. Each then learns
    from the unmarked pixels that it claims, as much as from its scribbles.
    """
    count, free = int(marks.max()) + 1, len(points) - len(marks)
    parts, owners = _parts(marks, modes.modes[modes.labels[free:]])
    in_class = np.eye(count)[owners].T
    columns = np.ascontiguousarray(points.pixels[:free].T, np.float32)
    marked_weights = 1 / np.bincount(marks)[marks]
    moments = Moments.of(points.pixels[free:], parts, len(owners), marked_weights)
    spread = Moments.of(points.pixels, modes.labels * 0, 1, points.weights).pooled
    shares = np.full(count, 1 / count)
    for done in range(_ROUNDS + 1):
        gaussians = _gaussians(moments, owners, in_class, spread)
        shares = _shares(gaussians.scores(columns), in_class, shares)
        priors = gaussians.log_priors + PRIOR_POWER * np.log(shares)[owners]
        gaussians = replace(gaussians, log_priors=priors)
        claimed = gaussians.likeliest(columns)
        if done < _ROUNDS:
            weights = 1 / np.bincount(owners[claimed])[owners[claimed]]
            both = (
                np.append(claimed, parts),
                len(owners),
                np.append(weights, marked_weights),
            )
            moments = Moments.of(points.pixels, *both)
    return Classes(
        np.append(owners[claimed], marks), np.arange(count), gaussians, owners
    )


def _parts(marks: Array, modes: Array) -> tuple[Array, Array]:
    """Each mark's pair of class and mode, numbered; and each pair's class."""
    table = np.zeros((marks.max() + 1, modes.max() + 1))
    np.add.at(table, (marks, modes), 1)
    # A stroke's fringe in another mode does not claim that mode.
    slight = table < _LEAST_PART * table.sum(axis=1, keepdims=True)
    modes = np.where(slight[marks, modes], table.argmax(axis=1)[marks], modes)
    pairs, parts = np.unique(marks * table.shape[1] + modes, return_inverse=True)
    return parts, pairs // table.shape[1]


def _gaussians(
    parts: Moments, owners: Array, in_class: Array, spread: Array
) -> Gaussians:
    classes = parts.joined(in_class)
    sphere = np.eye(len(spread)) * np.trace(spread) / len(spread)
    shrunk = Gaussians.shrunk(parts, share=0.25)
    return replace(
        shrunk,
        covariances=shrunk.covariances + BREADTH * (spread + sphere),
        log_priors=np.log(parts.weights / classes.weights[owners]),
    )


def _shares(scores: Array, in_class: Array, shares: Array) -> Array:
    """The classes' shares of the image that best explain its pixels, by EM."""
    likelihoods = in_class @ np.exp(scores - scores.max(axis=0))
    for _ in range(5):
        shares = shares * (likelihoods @ (1 / (shares @ likelihoods))) / scores.shape[1]
        shares = 0.98 * shares + 0.02 / len(shares)
    return shares
