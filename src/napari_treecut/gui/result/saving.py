"""A result as its layer shows it now, on its way to a file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from napari_treecut.api.segmentation import Segmentation
from napari_treecut.core.image import Geometry
from napari_treecut.core.progress import ProgressCallback
from napari_treecut.gui.result.pixels import new_axes_of
from napari_treecut.io.atomic import PathLike
from napari_treecut.io.suffixes import is_result
from napari_treecut.io.units import find_unit


def write_result(
    result: Segmentation,
    path: PathLike,
    overwrite: bool,
    progress: ProgressCallback | None = None,
) -> None:
    """Labels, the class table or the whole result, as the suffix says."""
    if is_result(path):
        result.save(path, overwrite=overwrite)
    else:
        result.export(path, overwrite=overwrite, progress=progress)


def with_pixel_size(
    result: Segmentation, data: Any, scale: Sequence[float], units: Sequence[Any]
) -> Segmentation:
    """With the scale and units of its layer, which the user may have set since."""
    geometry = layer_geometry(result, data, scale, units)
    if geometry == result.geometry:
        return result
    grid = replace(result.leaf_map.grid, geometry=geometry)
    return replace(result, leaf_map=replace(result.leaf_map, grid=grid))


def layer_geometry(
    result: Segmentation, data: Any, scale: Sequence[float], units: Sequence[Any]
) -> Geometry:
    geometry, new_axes = result.geometry, new_axes_of(result, data) or ()
    own = [axis for axis in range(len(scale)) if axis not in new_axes]
    axes = [a for a, letter in zip(own, geometry.axes, strict=True) if letter != "T"]
    steps = [abs(float(scale[axis])) for axis in axes]
    known = [unit for axis in axes if (unit := find_unit(str(units[axis])))]
    if geometry.georeference is not None or (not known and set(steps) == {1}):
        return geometry
    if len(known) < len(axes):
        same = geometry.spacing is not None and np.allclose(steps, geometry.spacing)
        return geometry if same else replace(geometry, spacing=tuple(steps), unit=None)
    ratios = [unit.metres / known[-1].metres for unit in known]
    spacing = tuple(step * ratio for step, ratio in zip(steps, ratios, strict=True))
    return replace(geometry, spacing=spacing, unit=known[-1].symbol)
