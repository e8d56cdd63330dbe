"""The part of an image that is in view, for a quick look at a method's result."""

from dataclasses import replace
from typing import Any

import numpy as np

from napari_treecut.core.image import Image
from napari_treecut.gui.placement import Placement, world_matrix
from napari_treecut.gui.source import Source
from napari_treecut.io.lazy import Window

MAX_PIXELS = 2**22
MAX_VALUES = 2**25


def window_in_view(viewer: Any, layer: Any, source: Source) -> Window:
    """The labels' pixels on the canvas, or the middle ones if they are too many."""
    shape = np.array(source.placement.shape)
    corners = _in_labels(_corners_in_view(viewer, layer), layer, source.placement)
    start = np.floor(corners.min(axis=0) + 0.5).astype(int).clip(0, shape - 1)
    stop = np.floor(corners.max(axis=0) + 1.5).astype(int).clip(start + 1, shape)
    channels = np.prod(source.image.data.shape, dtype=float) / shape.prod(dtype=float)
    lengths = stop - start
    while lengths.prod(dtype=float) > min(MAX_PIXELS, MAX_VALUES / channels):
        lengths[lengths.argmax()] *= 0.9
    start += (stop - start - lengths) // 2
    return tuple(map(slice, start.tolist(), (start + lengths).tolist()))


def cropped(source: Source, window: Window) -> Source:
    """The window's pixels, in memory."""
    image, key = source.image, list(window)
    if "C" in image.axes:
        key.insert(image.axes.index("C"), slice(None))
    masks = (image.mask, source.mask)
    own, mask = (None if m is None else np.asarray(m[window]) for m in masks)
    part = replace(
        image,
        data=np.asanyarray(image.data[tuple(key)]),
        mask=own,
        overviews=(),
        overview_masks=(),
        georeference=_moved(image, window),
    )
    return Source(part, source.placement.part(window), True, source.bands, mask)


def _moved(image: Image, window: Window) -> Any:
    if (place := image.georeference) is None:
        return None
    starts = dict(zip(image.axes.replace("C", ""), window, strict=True))
    x, y = (starts[letter].start if letter in starts else 0 for letter in "XY")
    a, b, c, d, e, f = place.transform
    return replace(place, transform=(a, b, c + a * x + b * y, d, e, f + d * x + e * y))


def _corners_in_view(viewer: Any, layer: Any) -> Any:
    """Two opposite corners, in the layer's full-resolution pixels."""
    corners = np.tile(layer.world_to_data(viewer.dims.point), (2, 1))
    factors = layer.downsample_factors[layer.data_level]
    offset = viewer.dims.ndim - layer.ndim
    for axis in (a - offset for a in viewer.dims.displayed if a >= offset):
        low, high = layer.corner_pixels[:, axis]
        # Until the canvas draws a layer, napari has no corners for it.
        if low == high or viewer.dims.ndisplay == 3:
            corners[:, axis] = 0, layer.data.shape[axis] - 1
        else:
            corners[:, axis] = low * factors[axis], (high + 1) * factors[axis] - 1
    return corners


def _in_labels(points: Any, layer: Any, placement: Placement) -> Any:
    world = np.column_stack([points, np.ones(len(points))]) @ world_matrix(layer).T
    rows = [*placement.label_axes, -1]
    world = np.pad(world, [(0, 0), (max(0, placement.ndim - layer.ndim), 0)])
    own = world[:, -placement.ndim - 1 :][:, rows]
    return np.linalg.solve(placement.matrix[rows], own.T).T[:, :-1]
