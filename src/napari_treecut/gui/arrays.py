"""The arrays that layers hold: numpy, dask, zarr or xarray, alone or in a pyramid."""

from functools import partial
from typing import Any

import numpy as np

from napari_treecut.core.axes import as_array
from napari_treecut.core.image import Array, Sliceable
from napari_treecut.io import views
from napari_treecut.io.lazy import LazyArray, Window


def levels_of(layer: Any) -> list[Sliceable]:
    """A layer's pixels, finest first. ``np.asarray`` of a pyramid is its coarsest."""
    return [
        as_array(level) for level in (layer.data if layer.multiscale else [layer.data])
    ]


def as_lazy(array: Sliceable) -> LazyArray:
    """Any array in the form that ``io.views`` rearranges without reading it."""
    if isinstance(array, LazyArray):
        return array
    chunks = getattr(array, "chunksize", getattr(array, "chunks", None)) or array.shape
    return LazyArray(
        tuple(array.shape), array.dtype, tuple(chunks), partial(_read, array)
    )


def _read(array: Sliceable, window: Window) -> Array:
    return np.asarray(array[window])


def plane_of(array: Sliceable, axis: int, index: int) -> Sliceable:
    """One index of an axis, which drops out. A lazy array stays lazy."""
    if isinstance(array, np.ndarray):
        return np.moveaxis(array, axis, 0)[index]  # type: ignore[no-any-return]
    return views.fixed(as_lazy(array), {axis: index})
