"""Labels a raster in chunks: groups of its fixed tiles, each read in one piece."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_treecut.core.excerpt import Excerpt, pixel_bytes
from napari_treecut.core.hierarchy import Hierarchy
from napari_treecut.core.image import Array
from napari_treecut.core.labeller import Labeller
from napari_treecut.core.raster import Block, Raster
from napari_treecut.core.sieve import sieve
from napari_treecut.core.tiles import Triple, Window

_CHUNK_PIXELS = 2**20
_CHUNK_BYTES = 2**25
# A model that works from coarse to fine sees a part of a tile as it sees the whole,
# if that part starts on a multiple of this.
_ALIGNMENT = 16


def chunk_shape(raster: Raster, pixel_size: int, stored_width: int) -> Triple:
    """Whole tiles: near a square, or wide where the source is stored in strips."""
    (depth, rows, columns), (height, width) = raster.tile, raster.shape[2:]
    pixels = min(_CHUNK_PIXELS * (1 + raster.is_volume), _CHUNK_BYTES // pixel_size)
    while 2 * depth * rows * columns <= pixels and (rows < height or columns < width):
        widen = columns <= rows or columns < stored_width or rows >= height
        if widen and columns < width:
            columns *= 2
        else:
            rows *= 2
    return depth, rows, columns


@dataclass(frozen=True, eq=False)
class ChunkLabeller:
    """Gives any chunk the leaves that it has when the whole is labelled in memory.

    Each tile is labelled by itself, as it is in memory. Only ``min_size`` can differ,
    for a thin patch that runs on past the chunk's margin.
    """

    labeller: Labeller
    hierarchy: Hierarchy
    bounds: Triple
    tile: Triple
    chunk: Triple

    @classmethod
    def plan(
        cls, labeller: Labeller, hierarchy: Hierarchy, raster: Raster
    ) -> "ChunkLabeller":
        storage = pixel_bytes(raster), raster.stored_chunk[2]
        if labeller.min_size > 1:
            # The sieve sees a chunk at a time, and must not depend on the storage.
            storage = 2 * raster.n_channels, 1
        chunk = chunk_shape(raster, *storage)
        return cls(labeller, hierarchy, raster.shape[1:], raster.tile, chunk)

    @property
    def leaf_margin(self) -> Triple:
        """How far round a chunk its leaves need pixels."""
        return _sum(self._sieve_margin, self.labeller.halo)

    @property
    def confidence_margin(self) -> Triple:
        return _sum(_aligned(self.labeller.halo), self.leaf_margin)

    def leaves(self, window: Window, pixels: Excerpt) -> Array:
        outer = window.grown(self._sieve_margin, self.bounds)
        labeller = self.labeller
        leaves = self._by_tiles(labeller.label_block, outer, pixels, labeller.dtype)
        if labeller.min_size > 1:
            leaves = sieve(leaves, self.hierarchy, labeller.min_size)
        leaves = np.ascontiguousarray(leaves[window.within(outer)])
        labeller.paint.draw(leaves, window)
        return leaves

    def confidence(
        self, hierarchy: Hierarchy, count: int, window: Window, pixels: Excerpt
    ) -> Array:
        outer = window.grown(_aligned(self.labeller.halo), self.bounds)
        leaves = self.leaves(outer, pixels)

        def of_block(block: Block) -> Array:
            own = leaves[block.window.within(outer)]
            return self.labeller.confidence(block, own, hierarchy, count)

        return self._by_tiles(of_block, window, pixels, np.float32)

    def sketched(self, block: Block) -> Array:
        """The leaves of any block by itself: at once, but not exact near its edges."""
        leaves = self.labeller.label_block(block)
        if (least := self.labeller.min_size // math.prod(block.step)) > 1:
            leaves = sieve(leaves, self.hierarchy, least)
        self.labeller.paint.draw(leaves, block.window, block.step)
        return leaves

    @property
    def _sieve_margin(self) -> Triple:
        """A small patch is under ``min_size`` long, and seldom four times its side."""
        size = self.labeller.min_size
        if size < 2:
            return (0, 0, 0)
        axes = max(1, sum(n > 1 for n in self.bounds))
        reach = min(size, max(_ALIGNMENT, math.ceil(4 * size ** (1 / axes))))
        return _aligned(tuple(min(reach, 2 * side) for side in self.chunk))

    def _by_tiles(
        self,
        function: Callable[[Block], Array],
        window: Window,
        pixels: Excerpt,
        dtype: Any,
    ) -> Array:
        out, halo = np.empty(window.shape, dtype), self.labeller.halo
        for tile in window.split(self.tile):
            block = pixels.read(tile.grown(halo, self.bounds))
            out[tile.within(window)] = function(block)[tile.within(block.window)]
        return out


def _aligned(margin: Triple) -> Triple:
    return tuple(-(-n // _ALIGNMENT) * _ALIGNMENT for n in margin)


def _sum(first: Triple, second: Triple) -> Triple:
    return tuple(a + b for a, b in zip(first, second, strict=True))
