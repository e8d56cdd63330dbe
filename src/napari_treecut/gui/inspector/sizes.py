"""Sizes in a layer's units, as short text."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from napari_treecut.api.segmentation import Segmentation
from napari_treecut.core.image import Geometry
from napari_treecut.gui.result.layer import Result
from napari_treecut.gui.result.pixels import is_lazy
from napari_treecut.io.areas import measure_of
from napari_treecut.io.units import find_unit

_POWERS = {"^2": "²", "^3": "³"}
_LARGER = {"m²": "km²", "µm²": "mm²", "nm²": "µm²", "µm³": "mm³", "nm³": "µm³"}


def on_layer(result: Result) -> Segmentation:
    """A result with its paint, and with the pixel size that its layer has now."""
    segmentation = result.segmentation
    geometry = _layer_geometry(result)
    if geometry == segmentation.geometry:
        return segmentation
    grid = replace(segmentation.leaf_map.grid, geometry=geometry)
    return replace(segmentation, leaf_map=replace(segmentation.leaf_map, grid=grid))


def _layer_geometry(result: Result) -> Geometry:
    geometry, layer = result.history.present.geometry, result.layer
    own = [axis for axis in range(layer.ndim) if axis not in result.new_axes]
    axes = [a for a, letter in zip(own, geometry.axes, strict=True) if letter != "T"]
    steps = [abs(float(layer.scale[axis])) for axis in axes]
    units = [unit for axis in axes if (unit := find_unit(str(layer.units[axis])))]
    if geometry.georeference is not None or (not units and set(steps) == {1}):
        return geometry
    if len(units) < len(axes):
        same = geometry.spacing is not None and np.allclose(steps, geometry.spacing)
        return geometry if same else replace(geometry, spacing=tuple(steps), unit=None)
    ratios = [unit.metres / units[-1].metres for unit in units]
    spacing = tuple(step * ratio for step, ratio in zip(steps, ratios, strict=True))
    return replace(geometry, spacing=spacing, unit=units[-1].symbol)


@dataclass(frozen=True)
class Ruler:
    """Turns pixel counts into areas or volumes."""

    title: str
    pixel: float | None
    """A pixel's size, if it has one."""
    estimated: bool

    @classmethod
    def of(cls, result: Result) -> Self:
        geometry = _layer_geometry(result)
        measure = measure_of(geometry)
        lazy = is_lazy(result.history.present)
        if not measure.size:
            return cls("Voxels" if "Z" in geometry.axes else "Pixels", None, lazy)
        # Where pixels differ in ground area, the central pixel stands for all.
        centre = tuple(slice(n // 2, n // 2 + 1) for n in geometry.shape)
        one = np.ones((1,) * len(centre), np.uint8)
        pixel = float(measure.tally(centre, one).areas[1])
        estimated = lazy or not math.isclose(pixel, measure.size)
        unit = measure.unit or ""
        for plain, raised in _POWERS.items():
            unit = unit.replace(plain, raised)
        factor = 1e9 if unit.endswith("³") else 1e6
        if unit in _LARGER and pixel * math.prod(geometry.shape) >= 10 * factor:
            unit, pixel = _LARGER[unit], pixel / factor
        return cls(f"{measure.noun.title()} {unit}".strip(), pixel, estimated)

    def text(self, pixels: int) -> str:
        size = short_number(pixels * (self.pixel or 1))
        return f"≈ {size}" if self.estimated else size


def short_number(value: float) -> str:
    """In nine characters at most."""
    if abs(value) < 0.01:
        return f"{value:.2g}"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"


def share_text(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"
