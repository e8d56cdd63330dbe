"""Brings some classes into view: a small region is hard to find by eye."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.layers import Labels

from napari_treecut.api.tree import Node
from napari_treecut.gui.placement import world_matrix
from napari_treecut.gui.result import pixels
from napari_treecut.gui.result.layer import Result

_LEAST_SIDE = 48
"""In pixels, so that a speck is seen with its surroundings."""
_MARGIN = 0.15


def zoom_to(viewer: Any, result: Result, nodes: Sequence[Node]) -> None:
    """Go to the slice that holds most of the nodes' pixels, and fit those in view."""
    layer, dims = result.layer, viewer.dims
    data = pixels.mask(result.segmentation, nodes, result.new_axes)
    # A lazy result is searched at its coarsest level, which is in memory.
    inside = np.asarray(data[-1] if isinstance(data, list) else data)
    if not inside.any():
        raise ValueError("The selection is empty, or too small to find at this size.")
    step = np.divide(layer.data.shape, inside.shape)
    offset = dims.ndim - layer.ndim
    start, stop = np.zeros(layer.ndim), np.ones(layer.ndim)
    sliced = [axis - offset for axis in dims.not_displayed if axis >= offset]
    shown = [axis for axis in range(layer.ndim) if axis not in sliced]
    for axis in (*sliced, *shown):
        counts = inside.sum(axis=tuple(a for a in range(layer.ndim) if a != axis))
        if axis in sliced:
            start[axis] = counts.argmax()
            stop[axis] = start[axis] + 1
            inside = inside.take([counts.argmax()], axis)
        else:
            start[axis], stop[axis] = np.flatnonzero(counts)[[0, -1]] + (0, 1)
    centre = (start + stop) / 2 * step - 0.5
    world = layer.data_to_world(centre)
    for axis in sliced:
        dims.set_point(axis + offset, world[axis])
    sides = np.maximum((stop - start) * step, np.minimum(_LEAST_SIDE, layer.data.shape))
    # napari fits layers in view, so the box is a layer of one large pixel.
    box = Labels(
        np.zeros((1,) * layer.ndim, np.uint8),
        name="box",
        scale=sides,
        translate=centre,
        affine=world_matrix(layer),
        units=layer.units,
    )
    viewer.fit_to_view(layers=[box], margin=_MARGIN)
