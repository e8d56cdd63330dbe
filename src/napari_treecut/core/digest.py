"""What is kept of a lazy raster, so that a fit reads it once at most."""

import weakref
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from napari_treecut.core.excerpt import Excerpt, gather_lazily, piece_shape
from napari_treecut.core.image import Array
from napari_treecut.core.places import Layout, representatives
from napari_treecut.core.progress import SILENT, Progress
from napari_treecut.core.raster import Block, Raster
from napari_treecut.core.sketch import (
    Sketch,
    overview_for,
    read_zoomed_out,
    sketch_step,
)
from napari_treecut.core.threads import thread_map
from napari_treecut.core.tiles import EVERY_PIXEL, Triple, Window
from napari_treecut.core.workers import map_windows

_OVERVIEW_PIXELS = 2**18
_PIECE_PIXELS = 2**20
_REPRESENTATIVES = 128
_ORIGIN = (0, 0, 0)


@dataclass(frozen=True, eq=False)
class Boxes:
    """Small windows of one shape, at full size."""

    layout: Layout
    values: Array
    """C, box, Z, Y and X."""
    valid: Array

    @classmethod
    def empty(cls, raster: Raster, layout: Layout) -> "Boxes":
        shape = (len(layout), *layout.shape)
        values = np.zeros((raster.n_channels, *shape), raster.dtype)
        return cls(layout, values, np.zeros(shape, bool))

    @property
    def has_valid_core(self) -> Array:
        return np.asarray(self.valid[:, *self.layout.core].any(axis=(1, 2, 3)))

    def block(self, box: int) -> Block:
        values = np.ascontiguousarray(self.values[:, box])
        return Block(values, self.valid[box], self.layout.window(box))

    def fill(self, box: int, part: Block) -> None:
        place = part.window.within(self.layout.window(box))
        self.values[:, box][:, *place], self.valid[box][place] = part.values, part.valid


@dataclass(frozen=True, eq=False)
class Digest:
    """A sketch of the whole, and boxes at full size."""

    sketch: Sketch
    boxes: Boxes
    shares: Array | None = None
    """The share of the valid pixels that each box stands for.

    ``None`` after a stream: then the boxes lie round the anchors, and the sketch holds
    the raster's own pixels. Otherwise it only says where to look, since it is averaged.
    """

    @property
    def is_whole(self) -> bool:
        return self.sketch.step == EVERY_PIXEL


_DIGESTS: weakref.WeakKeyDictionary[Raster, Digest] = weakref.WeakKeyDictionary()


def digest(raster: Raster, progress: Progress = SILENT) -> Digest:
    """From an overview if there is one, and else from one pass. Made once."""
    if raster not in _DIGESTS:
        _DIGESTS[raster] = _from_overview(raster, progress) or _streamed(
            raster, progress
        )
    return _DIGESTS[raster]


def recall_points(raster: Raster, points: Array) -> tuple[Array, Array]:
    """Values and validity at TZYX points, which are read unless all pixels are kept."""
    kept = _DIGESTS.get(raster)
    if kept is not None and kept.is_whole:
        return kept.sketch.values[:, *points], kept.sketch.valid[*points]
    return gather_lazily(raster, points)


def recall_patches(
    raster: Raster, points: Array, progress: Progress
) -> tuple[Array, Array]:
    """The same at points along TZYX, patch, Z, Y and X. No kept box is read again."""
    kept = _DIGESTS.get(raster)
    if kept is None:
        return gather_lazily(raster, points, progress)
    if kept.is_whole:
        return recall_points(raster, points)
    boxes = kept.boxes
    holders = boxes.layout.holding(points[:, :, 0, 0, 0], points[:, :, -1, -1, -1])
    held = holders >= 0
    box = holders[held, None, None, None]
    index = (box, *(points[1:, held] - boxes.layout.corners[1:, box]))
    values = np.empty((raster.n_channels, *points.shape[1:]), raster.dtype)
    valid = np.empty(points.shape[1:], bool)
    values[:, held], valid[held] = boxes.values[:, *index], boxes.valid[index]
    values[:, ~held], valid[~held] = gather_lazily(raster, points[:, ~held], progress)
    return values, valid


def inherit_digest(part: Raster, whole: Raster, inside: Array) -> None:
    """Spare a masked copy of a raster its own pass. ``inside`` masks the sketch."""
    known = digest(whole)
    sketch = replace(known.sketch, valid=known.sketch.valid & inside)
    if known.is_whole:
        sketch = replace(sketch, values=sketch.values * sketch.valid)
        _DIGESTS[part] = replace(known, sketch=sketch)
    elif found := _represented(part, sketch, SILENT):
        _DIGESTS[part] = found


def _streamed(raster: Raster, progress: Progress) -> Digest:
    step = sketch_step(raster)
    layout = Layout.anchored(raster, step)
    sketch, boxes = Sketch.empty(raster, step), Boxes.empty(raster, layout)
    windows = raster.pieces(piece_shape(raster, _PIECE_PIXELS))
    work = partial(_extract, step, layout)
    for lattice, parts in map_windows(work, raster, windows, progress):
        sketch.fill(lattice)
        for box, part in parts:
            boxes.fill(box, part)
    return Digest(sketch, boxes)


def _extract(
    step: Triple, layout: Layout, window: Window, pixels: Excerpt
) -> tuple[Block, list[tuple[int, Block]]]:
    """A window's pixels of the sketch, and its part of each box that it meets."""
    parts = [
        (box, pixels.read(layout.window(box).overlap(window)))
        for box in layout.meeting(window)
    ]
    return pixels.read(window.on_lattice(_ORIGIN, step), step), parts


def _from_overview(raster: Raster, progress: Progress) -> Digest | None:
    step = sketch_step(raster, _OVERVIEW_PIXELS)
    level = overview_for(raster, step)
    if level is raster or sketch_step(raster) == EVERY_PIXEL:
        return None
    sketch = Sketch.empty(raster, step)
    # Pieces of the overview, in the raster's pixels.
    sides = np.multiply(piece_shape(level, _PIECE_PIXELS), raster.shape[1:])
    reach = tuple((-(-sides // level.shape[1:])).tolist())
    windows = [w.on_lattice(_ORIGIN, step) for w in raster.pieces(reach)]
    windows = [window for window in windows if min(window.shape)]
    blocks = thread_map(partial(read_zoomed_out, raster, step=step), windows)
    for block in progress.part(0, 0.3).track(blocks, len(windows)):
        sketch.fill(block)
    return _represented(raster, sketch, progress.part(0.3, 1))


def _represented(raster: Raster, sketch: Sketch, progress: Progress) -> Digest | None:
    """Reads a box at each place that stands for a part of the sketch."""
    if not sketch.valid.any():
        return None
    points, shares = representatives(sketch, _REPRESENTATIVES)
    layout = Layout.around(raster, points, 30**3 if raster.is_volume else 96**2)
    boxes = Boxes.empty(raster, layout)
    piece = np.array((1, *piece_shape(raster, 1)))[:, None]
    # Boxes in one stored chunk are read together.
    cells = np.unique(layout.corners // piece, axis=1, return_inverse=True)[1]

    def read(cell: int) -> None:
        own = {
            box: layout.window(box) for box in np.flatnonzero(cells == cell).tolist()
        }
        excerpt = Excerpt.fetch(raster, reduce(Window.joined, own.values()))
        for box, window in own.items():
            boxes.fill(box, excerpt.read(window))

    count = int(cells.max()) + 1
    for _ in progress.track(thread_map(read, range(count)), count):
        pass
    shares = shares * boxes.has_valid_core
    return Digest(sketch, boxes, shares / shares.sum()) if shares.any() else None
