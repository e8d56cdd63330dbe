"""A raster as pictures, one for each frame, and the map of what is found in them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from napari_treecut.core.progress import Progress
from napari_treecut.core.raster import Raster
from napari_treecut.core.tiles import EVERY_PIXEL, Triple
from napari_treecut.transfer_cut.arrays import Doubles, Ints
from napari_treecut.transfer_cut.carrying import RegionMap
from napari_treecut.transfer_cut.levels import (
    CELL_SAMPLES,
    cell_shape,
    coarse_shape,
    read_picture,
)
from napari_treecut.transfer_cut.measuring import region_sums
from napari_treecut.transfer_cut.palette import Palette
from napari_treecut.transfer_cut.picture import Picture
from napari_treecut.transfer_cut.texture import needs_texture, texture_picture

# The most pixels in which a frame is solved.
BUDGETS = {"best": 2_200_000, "paper": 2**18}


class Pieces(NamedTuple):
    """A picture in pieces, counted from 0."""

    pixels: Ints
    """Each flat pixel's piece; -1 where it is not valid."""
    sums: Doubles
    owners: Ints
    """Each piece's region in the automatic cut, or its scribbled class."""


class Divided(NamedTuple):
    """The pieces of all frames, numbered through."""

    regions: RegionMap
    sums: Doubles
    owners: list[Ints]
    """Those of each frame that has a valid pixel."""


@dataclass(eq=False)
class Frames:
    raster: Raster
    palette: Palette
    preset: str
    features: str
    """If ``auto``, the first frame that is read settles it."""
    _latest: tuple[int, Picture, Picture] | None = field(default=None, init=False)

    @property
    def cell(self) -> Triple:
        return cell_shape(self.raster, BUDGETS[self.preset])

    def read(self, frame: int, progress: Progress) -> Picture:
        """The planes in which a frame is solved."""
        return self._read(frame, progress)[1]

    def _read(self, frame: int, progress: Progress) -> tuple[Picture, Picture]:
        if self._latest is None or self._latest[0] != frame:
            colours = read_picture(
                self.raster, frame, self.cell, self.palette, progress
            )
            if self.features == "auto" and colours.n_pixels:
                textured = self.preset == "best" and needs_texture(colours)
                self.features = "texture" if textured else "intensity"
            solved = texture_picture(colours) if self.features == "texture" else colours
            self._latest = frame, colours, solved
        return self._latest[1:]

    def divide(
        self, solve: Callable[[int, Picture, Progress], Pieces], progress: Progress
    ) -> Divided:
        """Solve each frame in turn."""
        cell, (n_frames, *shape) = self.cell, self.raster.shape
        cells = np.zeros((n_frames, *coarse_shape(tuple(shape), cell)), np.uint8)
        reading = 1 - np.prod(cell) ** -0.5
        sums, colour_sums, owners, count, noise = [], [], [], 0, 0.0
        for frame in range(n_frames):
            part = progress.part(frame / n_frames, (frame + 1) / n_frames)
            colours, picture = self._read(frame, part.part(0, reading))
            if not picture.n_pixels:
                continue
            pieces = solve(frame, picture, part.part(reading, 1))
            added = len(pieces.sums)
            cells = cells.astype(np.min_scalar_type(count + added), copy=False)
            cells[frame].reshape(-1)[:] = pieces.pixels + (count + 1)
            cells[frame] *= picture.valid
            count += added
            sums.append(pieces.sums)
            owners.append(pieces.owners)
            colour_sums.append(
                pieces.sums
                if picture is colours
                else region_sums(colours.planes, pieces.pixels, added)
            )
            noise = max(noise, float(colours.noise @ colours.noise))
        if not count:
            raise ValueError(
                "Too few of the image's pixels are valid: crop it to them."
            )
        if cell != EVERY_PIXEL:
            # A cell's mean has the variance of a pixel over its count of samples.
            noise *= float(np.prod(np.minimum(cell, CELL_SAMPLES)))
        table = RegionMap.colours_of(np.concatenate(colour_sums))
        return Divided(
            RegionMap(cells, cell, table, noise), np.concatenate(sums), owners
        )
