"""Classes learned from scribbles: a few Student's t components for each."""

from dataclasses import dataclass, replace

import numpy as np

from napari_treecut.transfer_cut.arrays import Doubles, Floats, Ints

_MAX_AXES = 12
_FREEDOM = 4.0
# In shares of the image's whole variance, since a few dabs understate a class's.
_RIDGE = 0.01
_POOLING = 0.4
# A class is split where its halves lie this many deviations apart.
_SEPARATION = 7.0
_MAX_SPLITS = 3


@dataclass(frozen=True, eq=False)
class Classifier:
    """Features come as rows, the last of which is all ones."""

    whiteners: Floats
    """Components by axes by features: to each component's own unit coordinates."""
    offsets: Floats
    """The logarithm of each component's weight over its volume."""
    classes: Ints
    """Each component's class, rising from 0."""

    @classmethod
    def fit(cls, marked: Floats, classes: Ints, sample: Floats) -> "Classifier":
        """From the scribbled pixels, and a sample of all for scale and shares."""
        variances, axes = np.linalg.eigh(np.cov(sample, bias=True))
        projection = axes[:, -_MAX_AXES:].T / np.sqrt(variances.sum() + 1e-3)
        points = (projection @ marked).T
        parts = [
            (number, part)
            for number in range(classes.max() + 1)
            for part in _split(points[classes == number], _MAX_SPLITS)
        ]
        owners = np.array([number for number, _ in parts], np.int32)
        covariances = np.array([_covariance(part) for _, part in parts])
        covariances += _POOLING * (covariances.mean(axis=0) - covariances)
        inverses = np.linalg.inv(np.linalg.cholesky(covariances))
        means = np.array([part.mean(axis=0) for _, part in parts])
        whiteners = inverses @ projection
        whiteners[..., -1] -= np.vecdot(inverses, means[:, None])
        offsets = np.linalg.slogdet(inverses)[1] - np.log(np.bincount(owners)[owners])
        even = cls(whiteners.astype(np.float32), offsets.astype(np.float32), owners)
        return even._with_shares(sample)

    def _with_shares(self, sample: Floats) -> "Classifier":
        """Weigh each class by its share of the image, which dabs do not tell."""
        scores = self.scores(sample)
        shares = np.zeros(len(scores), np.float32)
        for _ in range(2):
            counts = np.bincount(
                (scores + shares[:, None]).argmax(0), minlength=len(scores)
            )
            shares = np.log(counts / counts.sum() + 0.01).astype(np.float32)
        return replace(self, offsets=self.offsets + shares[self.classes])

    def scores(self, features: Floats) -> Floats:
        """The logarithm of each class's density at each pixel, up to a constant."""
        n_axes = self.whiteners.shape[1]
        scores = np.full((self.classes[-1] + 1, features.shape[1]), -np.inf, np.float32)
        for whitener, offset, number in zip(
            self.whiteners, self.offsets, self.classes, strict=True
        ):
            unit = whitener @ features
            squares = np.einsum("ap,ap->p", unit, unit) + np.float32(_FREEDOM)
            density = offset - np.float32((_FREEDOM + n_axes) / 2) * np.log(squares)
            np.maximum(scores[number], density, out=scores[number])
        return scores


def _covariance(points: Doubles) -> Doubles:
    ridged: Doubles = np.cov(points.T, bias=True) + _RIDGE * np.eye(points.shape[1])
    return ridged


def _split(points: Doubles, depth: int) -> list[Doubles]:
    """A class's points, divided wherever they leave a wide gap."""
    if not depth or len(points) < 8:
        return [points]
    along = points @ np.linalg.eigh(_covariance(points))[1][:, -1]
    points, along = points[np.argsort(along)], np.sort(along - along.mean())
    # Otsu's threshold on the principal axis.
    before = np.arange(1, len(points))
    cut = 1 + np.argmax(np.cumsum(along)[:-1] ** 2 / (before * before[::-1]))
    low, high = along[:cut], along[cut:]
    spread = np.sqrt((low.var() + high.var()) / 2 + _RIDGE)
    if min(len(low), len(high)) < 4 or high.mean() - low.mean() < _SEPARATION * spread:
        return [points]
    return _split(points[:cut], depth - 1) + _split(points[cut:], depth - 1)
