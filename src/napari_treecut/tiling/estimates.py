"""The leaves' sizes and a sample of their pixels, without labelling everything.

The sketch is labelled whole, which misses no class but may mistake some. Boxes that
are labelled at full size then show which leaves its pixels really have.
"""

import math
from dataclasses import dataclass

import numpy as np

from napari_treecut.core.digest import Digest, digest
from napari_treecut.core.excerpt import Excerpt
from napari_treecut.core.image import Array
from napari_treecut.core.lookup import count_values
from napari_treecut.core.places import evenly
from napari_treecut.core.progress import Progress
from napari_treecut.core.raster import Raster
from napari_treecut.core.sampling import SAMPLE_PIXELS, survey
from napari_treecut.core.sketch import Sketch
from napari_treecut.core.statistics import PixelSample
from napari_treecut.core.threads import thread_map
from napari_treecut.core.tiles import Window, cover
from napari_treecut.tiling.chunks import ChunkLabeller

_MAX_BOXES = 512
_BOX_SAMPLE_PIXELS = 2**17
_LEAST_PER_LEAF = 32


@dataclass(frozen=True, eq=False)
class Estimates:
    sketched: Array
    """The leaf of each pixel of the digest's sketch."""
    sizes: Array
    sample: PixelSample


def estimate(chunks: ChunkLabeller, raster: Raster, progress: Progress) -> Estimates:
    kept = digest(raster, progress.part(0, 0.6))
    progress = progress.part(0.6, 1)
    if kept.is_whole:
        return _measured(chunks, raster, kept.sketch, progress)
    sketched = _label_sketch(chunks, raster, kept, progress.part(0, 0.5))
    length = chunks.labeller.top + 1
    counts = count_values(sketched, length)
    boxes = _label_boxes(chunks, kept, progress.part(0.5, 1))
    sizes = _corrected(counts, sketched, boxes, kept) * raster.size / sketched.size
    # A leaf that was seen is not empty.
    sizes = np.where(sizes > 0, np.maximum(np.rint(sizes), 1), 0).astype(np.int64)
    return Estimates(sketched, sizes, _sample(sketched, counts, boxes, kept))


def _measured(
    chunks: ChunkLabeller, raster: Raster, whole: Sketch, progress: Progress
) -> Estimates:
    """A raster that is small enough to be kept needs no estimate."""
    leaves = np.empty(raster.shape, chunks.labeller.dtype)

    def label(window: Window) -> None:
        frame = window.frame
        pixels = Excerpt(
            whole.values[:, frame], [whole.valid[frame]], None, raster.whole(frame)
        )
        leaves[window.index] = chunks.leaves(window, pixels)

    windows = cover(raster.shape, chunks.chunk)
    for _ in progress.track(thread_map(label, windows), len(windows)):
        pass
    found = survey(raster, SAMPLE_PIXELS)
    sample = PixelSample(found.values, leaves[*found.points])
    return Estimates(leaves, count_values(leaves, chunks.labeller.top + 1), sample)


def _label_sketch(
    chunks: ChunkLabeller, raster: Raster, kept: Digest, progress: Progress
) -> Array:
    step = kept.sketch.step
    reach = tuple(np.multiply(raster.tile, step).tolist())
    windows = cover(raster.shape, reach)
    leaves = np.empty(kept.sketch.valid.shape, chunks.labeller.dtype)
    tiles = thread_map(lambda w: chunks.sketched(kept.sketch.read(w, step)), windows)
    places = cover(leaves.shape, raster.tile)
    for place, tile in zip(places, progress.track(tiles, len(windows)), strict=True):
        leaves[place.index] = tile
    return leaves


def _label_boxes(
    chunks: ChunkLabeller, kept: Digest, progress: Progress
) -> dict[int, Array]:
    """The leaves in the core of some boxes, by box."""
    boxes = kept.boxes
    used = np.flatnonzero(boxes.has_valid_core)
    chosen = used[:_MAX_BOXES].tolist()
    leaves = thread_map(
        lambda box: chunks.sketched(boxes.block(box))[boxes.layout.core], chosen
    )
    return dict(zip(chosen, progress.track(leaves, len(chosen)), strict=True))


def _corrected(
    counts: Array, sketched: Array, boxes: dict[int, Array], kept: Digest
) -> Array:
    """Deal out each sketched leaf's count as its pixels in the boxes are dealt out."""
    seen, found, weights = [np.zeros(0, int)], [np.zeros(0, int)], [np.zeros(0)]
    # The sketch's own word counts for as much as one box.
    witnesses = np.zeros(len(counts))
    for box, leaves in boxes.items():
        window, core = kept.boxes.layout.window(box), kept.boxes.layout.core
        at = [
            a[span] for a, span in zip(window.positions((1, 1, 1)), core, strict=True)
        ]
        if kept.shares is None:
            # The sketch holds these very pixels, so no border comes between a pair.
            on = [a % n == 0 for a, n in zip(at, kept.sketch.step, strict=True)]
            at, leaves = (
                [a[o] for a, o in zip(at, on, strict=True)],
                leaves[np.ix_(*on)],
            )
        coarse = sketched[window.frame][np.ix_(*kept.sketch.nearest(at))]
        both = (coarse > 0) & (leaves > 0)
        weight = 1.0 if kept.shares is None else kept.shares[box] / max(both.sum(), 1)
        seen.append(coarse[both])
        found.append(leaves[both])
        weights.append(np.full(both.sum(), weight))
        witnesses[np.unique(coarse[both])] += 1
    rows, columns, weight = map(np.concatenate, (seen, found, weights))
    weight_sums = np.bincount(rows, weight, len(counts))
    moved = counts * witnesses / (witnesses + 1)
    dealt = np.bincount(columns, moved[rows] * weight / weight_sums[rows], len(counts))
    return np.asarray(counts - moved + dealt)


def _sample(
    sketched: Array, counts: Array, boxes: dict[int, Array], kept: Digest
) -> PixelSample:
    """Pixels of the boxes, and of the sketch for the leaves that the boxes lack."""
    rng = np.random.default_rng(0)
    values, leaves = [], []
    for box, own in boxes.items():
        usable = np.flatnonzero(own)
        if kept.shares is not None:
            wanted = math.ceil(kept.shares[box] * _BOX_SAMPLE_PIXELS)
            usable = usable[evenly(len(usable), wanted, rng)]
        index = np.unravel_index(usable, own.shape)
        values.append(kept.boxes.values[:, box, *kept.boxes.layout.core][:, *index])
        leaves.append(own[index])
    held = np.bincount(np.concatenate([[0], *leaves]), minlength=len(counts))
    rate = np.maximum(
        held.sum() / max(counts[1:].sum(), 1), _LEAST_PER_LEAF / np.maximum(counts, 1)
    )
    rate = np.where(held < _LEAST_PER_LEAF, rate, 0)
    rate[0] = 0
    index = np.nonzero(rng.random(sketched.shape, np.float32) < rate[sketched])
    values.append(kept.sketch.values[:, *index])
    leaves.append(sketched[index])
    return PixelSample(np.concatenate(values, axis=1), np.concatenate(leaves))
