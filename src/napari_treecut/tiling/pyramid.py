"""Lazy leaves at several scales, for a viewer: computed where it looks, and kept."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from napari_treecut.core.digest import digest
from napari_treecut.core.excerpt import Excerpt
from napari_treecut.core.hierarchy import Hierarchy
from napari_treecut.core.image import Array
from napari_treecut.core.progress import Progress
from napari_treecut.core.raster import Block, Raster
from napari_treecut.core.sketch import overview_for, read_zoomed_out, scale
from napari_treecut.core.tiles import EVERY_PIXEL, Triple, Window
from napari_treecut.tiling.cache import TileCache
from napari_treecut.tiling.chunks import ChunkLabeller
from napari_treecut.tiling.level import Level

_TOP_PIXELS = 2**19
_FIRST_VIEW_PIXELS = 2**22
# A level reads at most this many pixels for each that it shows; else the sketch.
_MAX_OVERSAMPLING = 20


@dataclass(frozen=True, eq=False)
class Pyramid:
    """The finest level is exact. The others are previews: the model's labels for a
    zoomed-out copy of the image, since the exact ones would take a whole run."""

    chunks: ChunkLabeller
    raster: Raster
    _cache: TileCache = field(default_factory=TileCache)

    def levels(self, table: Array, new_axes: Sequence[int] = ()) -> list[Level]:
        """``table[leaves]``, finest first, in the label image's own axes.

        ``new_axes`` are put in as by ``np.expand_dims``. Nothing is computed yet.
        """
        return self._levels(self._leaves, self._cache, table.dtype, table, new_axes)

    def confidence_levels(
        self, hierarchy: Hierarchy, count: int, new_axes: Sequence[int] = ()
    ) -> list[Level]:
        compute = partial(self._confidence, hierarchy, count)
        return self._levels(compute, TileCache(), np.dtype(np.float32), None, new_axes)

    def prepare_first_view(self, progress: Progress) -> None:
        """Compute the levels at which a flat image fits a screen."""
        raster = self.raster
        if raster.shape[0] == 1 and not raster.is_volume:
            levels = self.levels(np.zeros(0, np.uint8))
            small = [level for level in levels if level.size <= _FIRST_VIEW_PIXELS]
            for i, level in enumerate(small):
                level.compute_all(progress.part(1 - 4.0**-i, 1 - 4.0 ** (-i - 1)))
        progress(1)

    @cached_property
    def steps(self) -> list[Triple]:
        """Each level's. Slices that lie far apart are skipped last."""
        raster, steps = self.raster, [EVERY_PIXEL]
        top = _TOP_PIXELS * (8 if raster.is_volume else 1)
        while math.prod(shape := raster.whole().strided_shape(steps[-1])) > top:
            sides = np.where(
                np.greater(shape, 16), np.multiply(steps[-1], raster.spacing), np.inf
            )
            doubled = np.where(sides < 1.5 * sides.min(), 2, 1)
            steps.append(tuple((doubled * steps[-1]).tolist()))
        return steps

    def _levels(
        self,
        compute: Callable[[Triple, Window], Array],
        cache: TileCache,
        dtype: np.dtype[Any],
        table: Array | None,
        new_axes: Sequence[int],
    ) -> list[Level]:
        return [
            Level(
                self.raster.grid,
                step,
                self._cell(step),
                partial(cache.get, compute, step),
                dtype,
                table,
                tuple(new_axes),
            )
            for step in self.steps
        ]

    def _cell(self, step: Triple) -> Triple:
        """How many of a level's pixels are computed together."""
        if step == EVERY_PIXEL:
            return self.chunks.chunk
        depth, rows, columns = self.raster.tile
        return (depth // 4, rows, columns) if depth > 1 else (1, 2 * rows, 2 * columns)

    def _leaves(self, step: Triple, window: Window) -> Array:
        if step == EVERY_PIXEL:
            return self.chunks.leaves(
                window, self._fetch(window, self.chunks.leaf_margin)
            )
        block, inside = self._zoomed_out(window, step)
        return np.ascontiguousarray(self.chunks.sketched(block)[inside])

    def _confidence(
        self, hierarchy: Hierarchy, count: int, step: Triple, window: Window
    ) -> Array:
        chunks = self.chunks
        if step == EVERY_PIXEL:
            pixels = self._fetch(window, chunks.confidence_margin)
            return chunks.confidence(hierarchy, count, window, pixels)
        block, inside = self._zoomed_out(window, step)
        sure = chunks.labeller.confidence(
            block, chunks.sketched(block), hierarchy, count
        )
        return np.ascontiguousarray(sure[inside])

    def _fetch(self, window: Window, margin: Triple) -> Excerpt:
        return Excerpt.fetch(self.raster, window.grown(margin, self.chunks.bounds))

    def _zoomed_out(
        self, window: Window, step: Triple
    ) -> tuple[Block, tuple[slice, ...]]:
        """A block for a window and its halo, and the window's place in it."""
        raster = self.raster
        halo = np.minimum(self.chunks.labeller.halo, (2, 8, 8)) * step
        outer = window.grown(tuple(halo.tolist()), self.chunks.bounds)
        start = np.subtract(window.start, outer.start) // step
        inside = tuple(map(slice, start, start + window.strided_shape(step)))
        oversampling = np.prod(step / scale(raster, overview_for(raster, step)))
        if oversampling > _MAX_OVERSAMPLING:
            return digest(raster).sketch.read(outer, step), inside
        return read_zoomed_out(raster, outer, step), inside
