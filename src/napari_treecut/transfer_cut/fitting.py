"""What the rest of the package calls: fit, group, and the layers of superpixels."""

import numpy as np

from napari_treecut.core.hierarchy import Hierarchy
from napari_treecut.core.image import Array
from napari_treecut.core.model import Fit, Scribbles
from napari_treecut.core.options import TcutOptions
from napari_treecut.core.progress import Progress
from napari_treecut.core.raster import Raster
from napari_treecut.transfer_cut import graph as g
from napari_treecut.transfer_cut.arrays import Doubles
from napari_treecut.transfer_cut.grouping import group_regions
from napari_treecut.transfer_cut.levels import FULL_SIZE, read_picture
from napari_treecut.transfer_cut.model import RegionModel
from napari_treecut.transfer_cut.solution import tree_merges
from napari_treecut.transfer_cut.solving import (
    PRESETS,
    fit_palette,
    one_blas_thread,
    solve_frames,
    working_cell,
)

_MAX_LAYER_PIXELS = 2**27


def fit(
    raster: Raster,
    options: TcutOptions,
    scribbles: Scribbles | None,
    progress: Progress,
) -> Fit:
    """The tree of an image's regions, or of the classes that a series' frames share."""
    with one_blas_thread():
        palette = fit_palette(raster, options, progress.part(0, 0.1))
        solved = solve_frames(raster, palette, options, progress.part(0.1, 1))
        _, _, pairs, heights, count = solved.last
        if raster.shape[0] > 1:
            pairs, heights, count = group_regions(solved.sums)
    sums, regions = solved.sums, solved.regions
    sizes = sums[:, g.SIZE]
    brightness = (
        sums[:, g.COLOUR : g.COLOUR + (3 if palette.keeps_rgb else 1)].sum(1) / sizes
    )
    tree = Hierarchy.from_merges(tree_merges(pairs), heights, sizes, brightness)
    leaves = np.arange(len(sums) + 1, dtype=regions.cells.dtype)
    model = RegionModel(
        TcutOptions(**options.record()), palette, sums, solved.owners, regions, leaves
    )
    return Fit(
        model, tree, count, leaves=regions.cells if regions.cell == FULL_SIZE else None
    )


def group(
    model: RegionModel, hierarchy: Hierarchy, count: int, n_classes: int | None
) -> tuple[Hierarchy, int]:
    """Replace the tree above a cut by one of similarity. Also returns the class count."""
    nodes = hierarchy.cut(count)
    with one_blas_thread():
        pairs, heights, automatic = group_regions(_node_sums(model, hierarchy, nodes))
    return hierarchy.with_top(
        nodes, tree_merges(pairs), heights
    ), n_classes or automatic


def _node_sums(model: RegionModel, hierarchy: Hierarchy, nodes: list[int]) -> Doubles:
    """The sums of some nodes. One that an edit has made takes those of its parent."""
    sums = np.zeros((len(hierarchy.children), g.REGION_COLUMNS))
    sums[1 : model.n_leaves + 1] = model.sums
    for node in hierarchy.order[::-1].tolist():
        sums[node] += sums[hierarchy.children[node]].sum(axis=0)
    sums[0] = model.sums.sum(axis=0)
    for node in hierarchy.nodes:
        if not sums[node, g.SIZE]:
            sums[node] = sums[hierarchy.parents[node]] / 2
    return sums[nodes]


def superpixel_layers(
    raster: Raster, options: TcutOptions, progress: Progress
) -> dict[str, Array]:
    """The preset's layers of superpixels by name, as TZYX labels from 1."""
    if raster.size > _MAX_LAYER_PIXELS:
        raise ValueError(
            f"The image has {raster.size:,} pixels, and superpixel layers are made for "
            f"at most {_MAX_LAYER_PIXELS:,}: crop it, or take one frame."
        )
    cell, n_frames = working_cell(raster, options), raster.shape[0]
    layers: dict[str, Array] = {}
    with one_blas_thread():
        palette = fit_palette(raster, options, progress.part(0, 0))
        for frame in range(n_frames):
            part = progress.part(frame / n_frames, (frame + 1) / n_frames)
            picture = read_picture(raster, frame, cell, palette, part.part(0, 0.2))
            if not picture.n_pixels:
                continue
            found = PRESETS[options.preset].layers(
                picture, options, part.part(0.2, 0.9)
            )
            # Superpixels are shown as they are solved: in cells, on a large image.
            cells = np.ix_(
                *(
                    np.arange(n) // side
                    for n, side in zip(raster.shape[1:], cell, strict=True)
                )
            )
            valid = _valid_pixels(raster, frame)
            for name, superpixels in part.part(0.9, 1).track(found.items(), len(found)):
                labels = (
                    (superpixels + 1).astype(np.uint16).reshape(picture.valid.shape)
                )
                layers.setdefault(name, np.zeros(raster.shape, np.uint16))[frame] = (
                    labels[cells] * valid
                )
    return layers


def _valid_pixels(raster: Raster, frame: int) -> Array:
    valid = np.empty(raster.shape[1:], bool)
    for tile in raster.whole(frame).split(raster.tile):
        valid[tile.slices] = raster.read(tile).valid
    return valid
