"""The "best" preset's choice of classes: the modes, and what they leave unexplained."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from napari_treecut.core.image import Array
from napari_treecut.tsmrf.gaussians import Gaussians, Moments
from napari_treecut.tsmrf.linear import argmax, transform
from napari_treecut.tsmrf.modes import keep_modes, valley
from napari_treecut.tsmrf.points import Points
from napari_treecut.tsmrf.splitting import grow, propose, without_gaps

OVERSPLIT = 32
"""The groups among which modes are sought, and so the most that can be found."""
LARGE_GAIN = 0.2
"""A split that explains this share of all variance is made even with no valley.

Each further one needs more.
"""

_LEAST_COHERENCE = 0.1
_SURE_COHERENCE = 0.9
_NOT_GAUSSIAN = 30.0


@dataclass(frozen=True, eq=False)
class Classes:
    labels: Array
    """Each point's class, from 0."""
    modes: Array
    """Each class's mode. Classes of one mode have no valley between them."""
    gaussians: Gaussians
    owners: Array
    """Each Gaussian's class."""

    @classmethod
    def of(cls, points: Points, labels: Array, modes: list[int]) -> "Classes":
        """With one Gaussian each."""
        moments = Moments.of(points.pixels, labels, len(modes), points.weights)
        return cls(
            labels, np.array(modes), Gaussians.shrunk(moments), np.arange(len(modes))
        )

    def __len__(self) -> int:
        return len(self.modes)


def find_classes(points: Points) -> Classes:
    values, weights = points.means, points.weights
    labels = find_modes(_with_round_noise(points))
    modes = list(range(labels.max() + 1))
    if len(modes) == 1 and not has_structure(points):
        return Classes.of(points, labels, modes)
    total = np.trace(Moments.of(points.pixels, labels * 0, 1, weights).pooled)
    for made in itertools.count():
        needed = LARGE_GAIN * (1 + made / 2) * total
        finer, splits = grow(values, weights, labels, len(modes) + 1)
        if not splits or (len(modes) > 1 and splits[0].gain < needed):
            break
        # With the split decided, even a faint dip places it better than 2-means.
        members = np.flatnonzero(labels == splits[0].group)
        if len(beyond := _beyond_valley(points, members, faint=True)):
            labels[beyond] = len(modes)
        else:
            labels = finer
        modes.append(modes[splits[0].group])
    return Classes.of(points, labels, modes)


def find_modes(points: Points) -> Array:
    """Oversplit, then merge until a valley lies between every two groups."""
    one = np.zeros(len(points), np.intp)
    labels, _ = grow(points.means, points.weights, one, OVERSPLIT)
    labels = keep_modes(points, refine(points, labels, rounds=3, lloyd=True))
    labels = refine(points, _open_wide_valleys(points, labels), rounds=2)
    # A chance valley seldom outlasts the move of its borders.
    if labels.max() > 1 and (kept := keep_modes(points, labels)).max() < labels.max():
        return refine(points, kept, rounds=2)
    return labels


def _with_round_noise(points: Points) -> Points:
    """With the means part way whitened: equal channel scales inflate a noisy one."""
    residuals, one = points.pixels - points.means, np.zeros(len(points), np.intp)
    noise = Moments.of(residuals, one, 1, points.flat_weights).covariances[0]
    variances, axes = np.linalg.eigh(noise)
    means = points.means @ (axes / np.sqrt(variances + variances.mean() + 1e-9))
    before, after = (np.vecdot(m, m).sum() for m in (points.means, means))
    return replace(points, means=means * np.sqrt(before / (after + 1e-300)))


def _open_wide_valleys(points: Points, labels: Array) -> Array:
    """Split groups at valleys that are too wide to show between two small groups."""
    waiting, count = list(range(labels.max() + 1)), int(labels.max()) + 1
    while waiting and count < OVERSPLIT:
        group = waiting.pop()
        beyond = _beyond_valley(points, np.flatnonzero(labels == group))
        if len(beyond):
            labels[beyond] = count
            waiting += group, count
            count += 1
    return labels


def _beyond_valley(points: Points, members: Array, *, faint: bool = False) -> Array:
    """The members on one side of a valley between their two halves; else none."""
    halves = propose(points.means, points.flat_weights, members)
    if halves.gain and (
        plane := valley(points, halves.stay, halves.leave, faint=faint)
    ):
        beyond: Array = members[points.means[members] @ plane[0] > plane[1]]
        if len(beyond) < len(members):
            return beyond
    return members[:0]


def with_count(points: Points, classes: Classes, count: int) -> Classes:
    """More classes than were found. Unlike a finer cut, all their borders can move."""
    labels, splits = grow(
        points.means, points.weights, classes.labels, count, distinct=True
    )
    modes = classes.modes.tolist()
    for split in splits:
        modes.append(modes[split.group])
    refined = refine(points, labels, rounds=4)
    return Classes.of(
        points, refined if refined.max() == labels.max() else labels, modes
    )


def refine(points: Points, labels: Array, rounds: int, *, lloyd: bool = False) -> Array:
    """Alternate between estimating the groups and giving each point to its nearest.

    Distances go by the pooled covariance, or are plain in Lloyd's k-means. Groups
    that empty are dropped.
    """
    columns = np.ascontiguousarray(points.means.T, np.float32)
    for _ in range(rounds if labels.any() else 0):
        moments = Moments.of(points.means, labels, labels.max() + 1, points.weights)
        spread = Gaussians.shrunk(moments, share=1).covariances[0]
        axes = moments.means if lloyd else moments.means @ np.linalg.inv(spread)
        labels = argmax(transform(axes, -np.vecdot(axes, moments.means) / 2, columns))
        labels = without_gaps(labels)
    return labels


def has_structure(points: Points) -> bool:
    """Whether an image with one mode is more than noise.

    Noise of any distribution is unrelated two pixels away, unless it is blurred,
    and blurring makes it Gaussian.
    """
    own, rim, mean = (
        v[:, 0] - v[:, 0].mean() for v in (points.pixels, points.rims, points.means)
    )
    if mean @ mean < 1e-12 * len(mean):
        return False
    coherence = own @ rim / max(own @ own, 1e-300)
    if coherence < max(_LEAST_COHERENCE, 4 / math.sqrt(len(own))):
        return False
    if coherence > _SURE_COHERENCE:
        return True
    # Jarque and Bera's test, with one value for each correlated patch of pixels.
    mean /= mean.std()
    departure = (mean**3).mean() ** 2 / 6 + ((mean**4).mean() - 3) ** 2 / 24
    area = 1 - 0.6 / math.log(coherence)
    return bool(departure * len(mean) / (points.redundancy * area) > _NOT_GAUSSIAN)
