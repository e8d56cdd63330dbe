"""Solves each frame of a raster by one preset, at a level that bounds the memory."""

from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache
from typing import NamedTuple, cast

import numpy as np
from threadpoolctl import ThreadpoolController

from napari_treecut.core.options import TcutOptions
from napari_treecut.core.progress import Progress
from napari_treecut.core.raster import Raster
from napari_treecut.core.tiles import Triple
from napari_treecut.transfer_cut import best, paper
from napari_treecut.transfer_cut.arrays import Doubles, Ints
from napari_treecut.transfer_cut.carrying import RegionMap
from napari_treecut.transfer_cut.levels import (
    CELL_SAMPLES,
    cell_shape,
    coarse_shape,
    read_picture,
)
from napari_treecut.transfer_cut.palette import Palette
from napari_treecut.transfer_cut.solution import Solution, pooled

PRESETS = {"best": best, "paper": paper}
_BUDGETS = {"best": 2_200_000, "paper": 2**18}


class Solved(NamedTuple):
    """The leaves of all frames, numbered through."""

    regions: RegionMap
    sums: Doubles
    owners: Ints
    """Each leaf's region in the automatic cut."""
    last: Solution
    """That of the last frame with a valid pixel: of the only one, if there is one."""


def one_blas_thread() -> AbstractContextManager[object]:
    """The matrices are small, and their rounding must not depend on the cores."""
    return cast(AbstractContextManager[object], _blas().limit(limits=1))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def fit_palette(raster: Raster, options: TcutOptions, progress: Progress) -> Palette:
    space = "plain" if options.preset == "paper" else options.color_space
    return Palette.fit(raster, space, progress)


def working_cell(raster: Raster, options: TcutOptions) -> Triple:
    return cell_shape(raster, _BUDGETS[options.preset])


def solve_frames(
    raster: Raster, palette: Palette, options: TcutOptions, progress: Progress
) -> Solved:
    """Of a series, each frame's regions are the leaves: they are to be grouped."""
    cell, n_frames = working_cell(raster, options), raster.shape[0]
    shape = coarse_shape(raster.shape[1:], cell)
    cells = np.zeros((n_frames, *shape), np.uint32)
    wanted = options.n_classes or 0
    if n_frames > 1:
        options = replace(options, n_classes=None)
    reading = 1 - 1 / np.prod(cell) ** 0.5
    sums, owners, count, n_regions = [], [], 0, 0
    for frame in range(n_frames):
        part = progress.part(frame / n_frames, (frame + 1) / n_frames)
        picture = read_picture(raster, frame, cell, palette, part.part(0, reading))
        if not picture.n_pixels:
            continue
        # Averaging over a cell has divided the variance by its count of samples.
        noise = float(
            picture.noise @ picture.noise * np.prod(np.minimum(cell, CELL_SAMPLES))
        )
        solution = PRESETS[options.preset].solve(
            picture, options, part.part(reading, 1)
        )
        leaves = np.arange(len(solution.sums), dtype=np.int32)
        regions = solution.regions(solution.n_regions)
        if n_frames > 1:
            leaves = solution.regions(max(solution.n_regions, wanted))
            regions = np.arange(leaves.max() + 1, dtype=np.int32)
        numbers = np.append(leaves + count + 1, 0).astype(np.uint32)
        numbers.take(solution.pixels, out=cells[frame].reshape(-1), mode="wrap")
        sums.append(pooled(solution.sums, leaves))
        owners.append(regions + n_regions)
        count, n_regions = count + len(regions), n_regions + int(regions.max()) + 1
    totals = np.concatenate(sums)
    small = cells.astype(np.min_scalar_type(count))
    found = RegionMap(small, cell, RegionMap.colours_of(totals), noise)
    return Solved(found, totals, np.concatenate(owners), solution)
