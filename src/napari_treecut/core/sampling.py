"""Bounded samples of a raster, so that the cost of fitting does not grow with it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_treecut.core.image import Array
from napari_treecut.core.progress import SILENT, Progress
from napari_treecut.core.raster import Raster
from napari_treecut.core.threads import thread_map
from napari_treecut.core.tiles import Triple, Window, cover

_MAX_VALUES = 2**23


@dataclass(frozen=True, eq=False)
class Survey:
    """Valid pixels on a lattice over the whole raster."""

    values: Array
    """Channels by pixels."""
    points: Array
    """T, Z, Y and X by pixels."""
    weight: float
    """How many of the raster's pixels each one stands for."""

    def __len__(self) -> int:
        return int(self.values.shape[1])


def survey(raster: Raster, budget: int, progress: Progress = SILENT) -> Survey:
    """At most about ``budget`` valid pixels, however few of the raster's are valid."""
    budget = min(budget, _MAX_VALUES // raster.n_channels)
    weight = raster.size / budget
    while True:
        found = _on_lattice(raster, _steps(raster.shape, weight), progress)
        if len(found) >= budget / 8 or found.weight == 1:
            break
        weight = found.weight * max(len(found), 1) / budget
    if not len(found):
        raise ValueError(
            "The image has no valid pixel: each is masked, no-data, NaN or infinite."
        )
    return found


def _steps(shape: Sequence[int], weight: float) -> tuple[int, ...]:
    """Lattice steps along TZYX whose product is at least ``weight``."""
    steps = [1] * len(shape)
    # Frames are skipped last, since each may be another image.
    for axes in ((1, 2, 3), (0,)):
        free = sorted((a for a in axes if shape[a] > 1), key=shape.__getitem__)
        for done, axis in enumerate(free):
            wanted = (weight / math.prod(steps)) ** (1 / (len(free) - done))
            steps[axis] = max(1, min(math.ceil(wanted - 1e-9), shape[axis]))
    return tuple(steps)


def _on_lattice(raster: Raster, steps: tuple[int, ...], progress: Progress) -> Survey:
    first = [((n - 1) % step) // 2 for n, step in zip(raster.shape, steps, strict=True)]

    def read(window: Window) -> tuple[Array, Array]:
        edges = zip(window.start, first[1:], steps[1:], strict=True)
        start = tuple(a + (origin - a) % step for a, origin, step in edges)
        block = raster.read(Window(window.frame, start, window.stop), steps[1:])
        kept = np.flatnonzero(block.valid)
        points = np.empty((4, *block.valid.shape), np.int64)
        points[0] = window.frame
        for axis, at in enumerate(np.indices(block.valid.shape, sparse=True)):
            points[axis + 1] = start[axis] + steps[axis + 1] * at
        values = block.values.reshape(raster.n_channels, -1)
        return values.take(kept, axis=1), points.reshape(4, -1).take(kept, axis=1)

    scale = (1, 4, 4) if raster.is_lazy else [2 * step for step in steps[1:]]
    reach = tuple(n * factor for n, factor in zip(raster.tile, scale, strict=True))
    windows = [w for w in cover(raster.shape, reach) if w.frame % steps[0] == first[0]]
    parts = progress.track(thread_map(read, windows), len(windows))
    values, points = (np.concatenate(a, axis=1) for a in zip(*parts, strict=True))
    return Survey(values, points, math.prod(steps))


def spread(raster: Raster, found: Survey, count: int, seed: int) -> Array:
    """The TZYX points of ``count`` surveyed pixels, spread evenly over the raster."""
    edges = np.linspace(0, len(found), min(count, len(found)) + 1)
    picks = np.random.default_rng(seed).uniform(edges[:-1], edges[1:]).astype(np.intp)
    return found.points[:, picks]


def read_patches(raster: Raster, corners: Array, shape: Triple) -> tuple[Array, Array]:
    """Boxes at TZYX corners: values (C, box, Z, Y, X) and validity (box, Z, Y, X).

    A box may reach past the raster's edge, where it is not valid.
    """
    offsets = np.indices((1, *shape), sparse=True)
    points = [c[:, None, None, None] + o for c, o in zip(corners, offsets, strict=True)]
    inside = [np.clip(p, 0, n - 1) for p, n in zip(points, raster.shape, strict=True)]
    values, valid = raster.gather(inside)
    for point, clipped in zip(points, inside, strict=True):
        valid &= point == clipped
    return values, valid
