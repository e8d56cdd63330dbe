"""The level at which an image is solved: itself or, if it is large, a coarser copy."""

import math

import numpy as np

from napari_treecut.core.image import Array
from napari_treecut.core.progress import SILENT, Progress
from napari_treecut.core.raster import Raster
from napari_treecut.core.threads import kernel, thread_map
from napari_treecut.core.tiles import Triple, Window
from napari_treecut.transfer_cut.arrays import Bools, Floats
from napari_treecut.transfer_cut.palette import Palette
from napari_treecut.transfer_cut.picture import Picture

FULL_SIZE = (1, 1, 1)
_ALL_FRAMES = 2**26
_READ_VALUES = 2**20
# A cell's mean is of at most this many pixels along each axis.
CELL_SAMPLES = 4


def cell_shape(raster: Raster, budget: int) -> Triple:
    """The smallest cells, as near to cubes as may be, that leave ``budget`` a frame."""
    budget = max(min(budget, _ALL_FRAMES // raster.shape[0]), 4096)
    sizes, cell = raster.shape[1:], [1, 1, 1]
    while math.prod(coarse_shape(sizes, tuple(cell))) > budget:
        sides = {a: cell[a] * raster.spacing[a] for a in range(3) if sizes[a] > cell[a]}
        for axis in [
            a for a, side in sides.items() if side < 1.2 * min(sides.values())
        ]:
            cell[axis] += 1 if cell[axis] < 2 * CELL_SAMPLES else CELL_SAMPLES
    return tuple(cell)


def coarse_shape(shape: Triple, cell: Triple) -> Triple:
    return tuple(-(-size // side) for size, side in zip(shape, cell, strict=True))


def read_picture(
    raster: Raster,
    frame: int,
    cell: Triple,
    palette: Palette,
    progress: Progress = SILENT,
) -> Picture:
    """A frame's mean colour in each cell. No more than a tile is read at a time."""
    shape = coarse_shape(raster.shape[1:], cell)
    sides = np.multiply(cell, raster.spacing)
    aspect = tuple(
        np.maximum(sides / sides[np.greater(shape, 1)].min(initial=1e9), 1).tolist()
    )
    if cell == FULL_SIZE and math.prod(shape) * raster.n_channels <= 4 * _READ_VALUES:
        block = raster.read(raster.whole(frame))
        return Picture(palette(block.values), block.valid, aspect, palette.keeps_rgb)

    source = _nearest_overview(raster, cell)
    step = tuple(
        max(1, side * there // here // CELL_SAMPLES)
        for side, here, there in zip(
            cell, raster.shape[1:], source.shape[1:], strict=True
        )
    )
    # The cell of each pixel along each axis of the source.
    cells = [
        ((np.arange(there) + 0.5) * here / there / side).astype(np.int32)
        for side, here, there in zip(
            cell, raster.shape[1:], source.shape[1:], strict=True
        )
    ]

    def read(window: Window) -> tuple[tuple[slice, ...], Floats]:
        block = source.read(window, step)
        spans = zip(cells, window.slices, step, strict=True)
        z, y, x = (along[span][::stride] for along, span, stride in spans)
        box = tuple(slice(along[0], along[-1] + 1) for along in (z, y, x))
        planes = palette(block.values)
        sums = np.zeros((len(planes) + 1, *(s.stop - s.start for s in box)), np.float32)
        _add_to_cells(planes, block.valid, z - z[0], y - y[0], x - x[0], sums)
        return box, sums

    widen = (
        2 if source.n_channels * math.prod(source.tile) * 4 <= 4 * _READ_VALUES else 1
    )
    tile = (source.tile[0], *(widen * n for n in source.tile[1:]))
    windows = source.whole(frame).split(tile)
    totals = None
    for box, sums in progress.track(thread_map(read, windows), len(windows)):
        if totals is None:
            totals = np.zeros((len(sums), *shape), np.float32)
        totals[:, *box] += sums
    assert totals is not None
    totals[1:] /= np.maximum(totals[0], 1)
    return Picture(totals[1:], totals[0] > 0, aspect, palette.keeps_rgb)


def _nearest_overview(raster: Raster, cell: Triple) -> Raster:
    """The coarsest stored level that still has two pixels along a cell's side."""
    needed = np.minimum(2 * np.divide(raster.shape[1:], cell), raster.shape[1:])
    levels = () if raster.masks else raster.overviews
    fine = [level for level in levels if (level.shape[1:] >= needed).all()]
    return fine[-1] if fine else raster


@kernel
def _add_to_cells(
    planes: Floats, valid: Bools, zs: Array, ys: Array, xs: Array, sums: Floats
) -> None:
    """Add the count of valid pixels, and then each plane, to the cells."""
    for z in range(len(zs)):
        for y in range(len(ys)):
            inside, counts = valid[z, y], sums[0, zs[z], ys[y]]
            for x in range(len(xs)):
                counts[np.uint32(xs[x])] += inside[x]
            for plane in range(len(planes)):
                values, out = planes[plane, z, y], sums[plane + 1, zs[z], ys[y]]
                for x in range(len(xs)):
                    out[np.uint32(xs[x])] += values[x] * np.float32(inside[x])
