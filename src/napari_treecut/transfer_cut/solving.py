"""Finds the regions of each frame by one of the presets."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_treecut.core.options import TcutOptions
from napari_treecut.core.progress import Progress
from napari_treecut.transfer_cut import best, paper
from napari_treecut.transfer_cut.arrays import Doubles, Ints
from napari_treecut.transfer_cut.atoms import relabel
from napari_treecut.transfer_cut.carrying import RegionMap
from napari_treecut.transfer_cut.frames import Frames, Pieces
from napari_treecut.transfer_cut.picture import Picture
from napari_treecut.transfer_cut.solution import Solution, pooled

_PRESETS = {"best": best.solve, "paper": paper.solve}


class Solved(NamedTuple):
    """The leaves of all frames."""

    regions: RegionMap
    sums: Doubles
    owners: Ints
    """Each leaf's region in the automatic cut."""
    solution: Solution | None
    """With the tree over the leaves, unless they are of a series."""


def solve_frames(frames: Frames, options: TcutOptions, progress: Progress) -> Solved:
    """Of a series, each frame's regions are the leaves: they are to be grouped."""
    solve, kept = _PRESETS[options.preset], []

    def leaves(frame: int, picture: Picture, progress: Progress) -> Pieces:
        kept.append(found := solve(picture, options, progress))
        return Pieces(found.pixels, found.sums, found.regions(found.n_regions))

    def regions(frame: int, picture: Picture, progress: Progress) -> Pieces:
        found = solve(picture, replace(options, n_classes=None), progress)
        groups = found.regions(max(found.n_regions, options.n_classes or 0))
        sums = pooled(found.sums, groups)
        return Pieces(
            relabel(found.pixels, groups), sums, np.arange(len(sums), dtype=np.int32)
        )

    if frames.raster.shape[0] == 1:
        found, sums, (owners,) = frames.divide(leaves, progress)
        return Solved(found, sums, owners, kept[0])
    found, sums, _ = frames.divide(regions, progress)
    return Solved(found, sums, np.arange(len(sums), dtype=np.int32), None)
