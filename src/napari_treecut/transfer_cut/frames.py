"""A raster as pictures, one for each frame, and the map of what is found in them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_treecut.core.options import TcutOptions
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

# The most pixels in which a frame is solved. The keys of atoms.py hold 2²².
BUDGETS = {"best": 2_200_000, "paper": 2**18}
_MAX_VALUES = 9_000_000


class Pieces(NamedTuple):
    """A picture in pieces, counted from 0."""

    pixels: Ints
    """Each flat pixel's piece; -1 where it is not valid."""
    sums: Doubles
    owners: Ints
    """Each piece's region in the automatic cut."""


class Divided(NamedTuple):
    """The pieces of all frames, numbered through."""

    regions: RegionMap
    sums: Doubles
    owners: list[Ints]
    """Those of each frame that has a valid pixel."""


@dataclass(eq=False)
class Reading:
    """How a raster is read, and the frame that was read last. It holds no raster."""

    palette: Palette
    preset: str
    features: str
    """If ``auto``, the first frame that is read settles it."""
    latest: tuple[int, Picture, Picture] | None = None

    @classmethod
    def fit(cls, raster: Raster, options: TcutOptions, progress: Progress) -> "Reading":
        space = "plain" if options.preset == "paper" else options.color_space
        return cls(
            Palette.fit(raster, space, progress), options.preset, options.features
        )


@dataclass(frozen=True, eq=False)
class Frames:
    raster: Raster
    reading: Reading

    @property
    def cell(self) -> Triple:
        budget, n_planes = (
            BUDGETS[self.reading.preset],
            len(self.reading.palette.mixing),
        )
        return cell_shape(self.raster, min(budget, _MAX_VALUES // n_planes))

    def read(self, frame: int, progress: Progress) -> Picture:
        """The planes in which a frame is solved."""
        return self._read(frame, progress)[1]

    def _read(self, frame: int, progress: Progress) -> tuple[Picture, Picture]:
        """Its colours, and those planes."""
        own = self.reading
        if own.latest is None or own.latest[0] != frame:
            colours = read_picture(self.raster, frame, self.cell, own.palette, progress)
            if own.features == "auto" and colours.n_pixels:
                textured = own.preset == "best" and needs_texture(colours)
                own.features = "texture" if textured else "intensity"
            solved = texture_picture(colours) if own.features == "texture" else colours
            own.latest = frame, colours, solved
        return own.latest[1:]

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
