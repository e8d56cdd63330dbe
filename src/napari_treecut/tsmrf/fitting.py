"""Fits the tree on a sample."""

import numpy as np

from napari_treecut.core.hierarchy import Hierarchy
from napari_treecut.core.model import Fit, Scribbles
from napari_treecut.core.options import Options
from napari_treecut.core.progress import Progress
from napari_treecut.core.raster import Raster
from napari_treecut.core.sampling import read_patches, spread, survey
from napari_treecut.core.scaling import Scaling
from napari_treecut.tsmrf.features import Features
from napari_treecut.tsmrf.field import TreeField
from napari_treecut.tsmrf.gaussians import Gaussians, Moments
from napari_treecut.tsmrf.model import TreeModel


def divide(raster: Raster, parts: int, progress: Progress) -> Fit:
    return _fit(raster, parts, 0, progress, True)


def fit(
    raster: Raster,
    options: Options,
    scribbles: Scribbles | None,
    progress: Progress,
    *,
    binary: bool,
) -> Fit:
    return _fit(raster, max(20, options.n_classes or 0), options.seed, progress, binary)


def _fit(
    raster: Raster, leaves: int, seed: int, progress: Progress, binary: bool
) -> Fit:
    found = survey(raster, 2**15, progress.part(0, 0.5))
    scaling = Scaling.fit(found.values)
    scaled = scaling(found.values).astype(float)
    axes = np.linalg.eigh(np.atleast_2d(np.cov(scaled, bias=True)))[1][:, ::-1][:, :8].T
    axes = (
        axes
        * np.where(axes.sum(axis=1) < 0, -1, 1)[:, None]
        / (np.sqrt(scaled.var(axis=1).sum()) or 1)
    )
    features = Features(scaling, axes, axes @ scaled.mean(axis=1))
    corners = spread(raster, found, 4096, seed)
    values, valid = read_patches(raster, corners, (1, 3, 3))
    boxes = features(values).reshape(len(axes), len(valid), -1).astype(float)
    valid = valid.reshape(len(valid), -1)
    x = boxes[:, :, 0].T.copy()
    y = ((boxes * valid).sum(axis=2) / valid.sum(axis=1)).T.copy()
    labels, ones, gains, splits = np.zeros(len(y), np.intp), np.ones(len(y)), [], []
    for new in range(1, leaves):
        m = Moments.of(y, labels, new, ones)
        variances, directions = np.linalg.eigh(m.covariances)
        leaf = int(np.argmax(variances[:, -1] * m.weights))
        if variances[leaf, -1] < 1e-9:
            break
        labels[
            (labels == leaf) & ((y - m.means[leaf]) @ directions[leaf, :, -1] > 0)
        ] = new
        gains.append(variances[leaf, -1] * m.weights[leaf] / len(y))
        splits.append((leaf, new))
    count = len(splits) + 1
    m = Moments.of(x, labels, count, ones)
    node, merges = list(range(1, count + 1)), []
    for leaf, new in reversed(splits):
        merges.append((node[leaf], node[new]))
        node[leaf] = count + len(merges)
    tree = Hierarchy.from_merges(merges, gains[::-1], m.weights, m.means[:, 0])
    covariances = m.covariances * 0 + m.pooled + 1e-4 * np.eye(len(axes))
    members = tree.totals(np.eye(2 * count, count, -1)) > 0
    field = TreeField(
        Gaussians(m.means, covariances, np.zeros(count), 5.0),
        members,
        TreeField.splits_of(tree),
        np.ones(2 * count),
        7.0,
        2,
        tree.root,
    )
    return Fit(
        TreeModel(features, field, raster.spacing),
        tree,
        1 + sum(gain > 0.03 for gain in gains),
    )
