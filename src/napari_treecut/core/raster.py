"""The one form that methods see: frames of Z, Y and X, read a window at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from napari_treecut.core.axes import as_array, as_image
from napari_treecut.core.image import Array, Geometry, Image, Sliceable
from napari_treecut.core.options import InputOptions
from napari_treecut.core.threads import thread_map
from napari_treecut.core.tiles import Triple, Window

_TILE_VALUES = 2**22


@dataclass(frozen=True, eq=False)
class Block:
    """The pixels of one window."""

    values: Array
    """CZYX and contiguous; float32 if that is exact, else float64; 0 if not valid."""
    valid: Array
    """ZYX booleans."""
    window: Window

    def crop(self, window: Window) -> "Block":
        if window == self.window:
            return self
        inside = window.within(self.window)
        values = np.ascontiguousarray(self.values[:, *inside])
        return Block(values, np.ascontiguousarray(self.valid[inside]), window)


@dataclass(frozen=True)
class Grid:
    """Converts between a label image's own axes and TZYX.

    Spatial axes of length 1 come first, so a flat image always has Z = 1.
    """

    geometry: Geometry

    @cached_property
    def positions(self) -> tuple[int | None, ...]:
        """For each of T, Z, Y and X, its axis in the label image, if it has one."""
        axes, shape = self.geometry.axes, self.geometry.shape
        spatial = [axes.index(letter) for letter in "ZYX" if letter in axes]
        spatial.sort(key=lambda axis: shape[axis] > 1)
        time = axes.index("T") if "T" in axes else None
        return (time, *[None] * (3 - len(spatial)), *spatial)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(1 if p is None else self.geometry.shape[p] for p in self.positions)

    def to_tzyx(self, array: Any) -> Any:
        """A view of a numpy or dask array that has the label image's shape."""
        ordered = array.transpose([p for p in self.positions if p is not None])
        return ordered[
            tuple(None if p is None else slice(None) for p in self.positions)
        ]

    def from_tzyx(self, array: Any) -> Any:
        """The inverse of ``to_tzyx``."""
        present = array[tuple(0 if p is None else slice(None) for p in self.positions)]
        order = np.argsort([p for p in self.positions if p is not None])
        return present.transpose(order.tolist())

    def own_index(self, index: Sequence[Any]) -> list[Any]:
        """An index along T, Z, Y and X, put in the label image's axis order."""
        by_axis = dict(zip(self.positions, index, strict=True))
        return [by_axis[axis] for axis in range(len(self.geometry.shape))]

    def checked(self, array: Any, noun: str) -> Sliceable:
        """An array with the labels' shape, or with that of one frame or plane."""
        array = as_array(array)
        shape, wanted = tuple(array.shape), self.geometry.shape
        if shape == wanted:
            return array  # type: ignore[no-any-return]
        for lacking in ("T", "TZ"):
            kept = [letter not in lacking for letter in self.geometry.axes]
            if shape == tuple(n for n, keep in zip(wanted, kept, strict=True) if keep):
                spread = tuple(slice(None) if keep else None for keep in kept)
                return np.broadcast_to(np.asarray(array)[spread], wanted)
        raise ValueError(
            f"The shape of the {noun} is {shape}, and must be {wanted}: "
            "that of the image without its channel axis."
        )


@dataclass(frozen=True, eq=False)
class Raster:
    """A checked image. Behind it no code asks about dtype, axis order or NaN."""

    image: Image
    masks: tuple[Sliceable, ...] = ()
    channels: tuple[int, ...] | None = None
    """The image's channels that are in use, in order; ``None`` for all."""

    @classmethod
    def open(cls, source: Any, options: InputOptions | None = None) -> "Raster":
        """Check an array, an xarray or an ``Image``. A ``Raster`` passes as it is."""
        if isinstance(source, Raster):
            return source
        options = options or InputOptions()
        raster = cls(as_image(source, options))
        masks = [m for m in (raster.image.mask, options.mask) if m is not None]
        return replace(
            raster, masks=tuple(raster.grid.checked(m, "mask") for m in masks)
        )

    @classmethod
    def series(cls, rasters: Sequence["Raster"]) -> "Raster":
        """Several images as the frames of one, padded with invalid pixels."""
        first = rasters[0]
        matched = [r.matching(first.n_channels, first.channel_names) for r in rasters]
        image = Image(
            _Frames(matched),
            "TCZYX",
            channel_names=first.channel_names,
            spacing=first.spacing,
            rgb=first.image.rgb,
        )
        return cls(image)

    @cached_property
    def grid(self) -> Grid:
        image = self.image
        sizes = zip(image.data.shape, image.axes, strict=True)
        shape = tuple(int(n) for n, letter in sizes if letter != "C")
        axes = image.axes.replace("C", "")
        return Grid(
            Geometry(axes, shape, image.spacing, image.unit, image.georeference)
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths of T, Z, Y and X."""
        return self.grid.shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_volume(self) -> bool:
        return self.shape[1] > 1

    @property
    def is_lazy(self) -> bool:
        return not isinstance(self.image.data, np.ndarray)

    @property
    def n_channels(self) -> int:
        if self.channels is not None:
            return len(self.channels)
        axis = self.image.axes.find("C")
        return 1 if axis < 0 else int(self.image.data.shape[axis])

    @property
    def channel_names(self) -> tuple[str, ...] | None:
        names = self.image.channel_names
        if names is None or self.channels is None:
            return names
        return tuple(names[channel] for channel in self.channels)

    @cached_property
    def spacing(self) -> tuple[float, ...]:
        """The pixel size along Z, Y and X, as a multiple of the finest."""
        geometry = self.grid.geometry
        spatial = [axis for axis, letter in enumerate(geometry.axes) if letter != "T"]
        steps: dict[int | None, float] = {
            axis: step
            for axis, step in zip(spatial, geometry.spacing or (), strict=False)
            if geometry.shape[axis] > 1
        }
        finest = min(steps.values(), default=1.0)
        # Rounded, so that the unit of length cannot change a result.
        return tuple(
            round(steps.get(p, finest) / finest, 4) for p in self.grid.positions[1:]
        )

    @cached_property
    def tile(self) -> Triple:
        """The shape of the fixed tiles in which the raster is labelled."""
        depth, side = (32, 128) if self.is_volume else (1, 256)
        while depth * side * side * self.n_channels > _TILE_VALUES and side > 32:
            side //= 2
        rows = min(side, 1 << (self.shape[2] - 1).bit_length())
        return depth, rows, side * side // rows

    @cached_property
    def overviews(self) -> tuple["Raster", ...]:
        """Ever coarser copies, if the source has them. They carry no masks."""
        plain = replace(self.image, overviews=(), mask=None)
        return tuple(
            Raster(replace(plain, data=level), channels=self.channels)
            for level in self.image.overviews
        )

    def matching(self, count: int, names: Sequence[str] | None) -> "Raster":
        """This raster with the channels of another: by name, if both have names."""
        own = self.image.channel_names
        prefix = f"{self.image.name}: " if self.image.name else ""
        if names and own and len(set(names)) == count:
            folded = [name.strip().casefold() for name in own]
            wanted = [name.strip().casefold() for name in names]
            if len(set(wanted)) == count and set(wanted) <= set(folded):
                order = tuple(map(folded.index, wanted))
                return replace(self, channels=None if folded == wanted else order)
            if set(wanted) & set(folded):
                missing = [n for n in names if n.strip().casefold() not in folded]
                raise ValueError(f"{prefix}The image lacks the channels {missing}.")
        if self.n_channels != count:
            raise ValueError(
                f"{prefix}The model is for {count} channels, and the image has "
                f"{self.n_channels}: check its bands and its channel axis."
            )
        return self

    def whole(self, frame: int = 0) -> Window:
        return Window(frame, (0, 0, 0), self.shape[1:])

    def read(self, window: Window, step: Triple = (1, 1, 1)) -> Block:
        """The pixels of a window, or every ``step``-th of them."""
        spans = map(slice, window.start, window.stop, step)
        index = self.grid.own_index([slice(window.frame, window.frame + 1), *spans])
        masks = [self.grid.to_tzyx(np.asarray(m[tuple(index)]))[0] for m in self.masks]
        order = [p for p in self.grid.positions if p is not None]
        axis = self.image.axes.find("C")
        if axis >= 0:
            index.insert(axis, slice(None))
        part = self.image.data[tuple(index)]
        part = np.asanyarray(part.compute() if hasattr(part, "compute") else part)
        part = part[None] if axis < 0 else np.moveaxis(part, axis, 0)
        part = part.transpose(0, *(p + 1 for p in order))
        spread = (None if p is None else slice(None) for p in self.grid.positions)
        return Block(*self._cleaned(part[:, *spread][:, 0], masks), window)

    def gather(self, points: Sequence[Array] | Array) -> tuple[Array, Array]:
        """Values (channels first) and validity at TZYX indices."""
        if self.is_lazy or not all(isinstance(m, np.ndarray) for m in self.masks):
            return self._gather_by_tiles(np.array(np.broadcast_arrays(*points)))
        index = tuple(self.grid.own_index(np.broadcast_arrays(*points)))
        data = np.asanyarray(self.image.data)
        axis = self.image.axes.find("C")
        picked = (data[..., None] if axis < 0 else np.moveaxis(data, axis, -1))[index]
        masks = [np.asarray(mask)[index] for mask in self.masks]
        return self._cleaned(np.moveaxis(picked, -1, 0), masks)

    def _gather_by_tiles(self, points: Array) -> tuple[Array, Array]:
        """Reads once from each group of tiles that holds a point."""
        flat = points.reshape(4, -1)
        values = np.zeros((self.n_channels, flat.shape[1]))
        valid = np.zeros(flat.shape[1], bool)
        reach = np.multiply((1, *self.tile), (1, 1, 2, 2))
        cells = np.ravel_multi_index(
            tuple(flat // reach[:, None]), self.shape // reach + 1
        )
        order = np.argsort(cells, kind="stable")

        def read(members: Array) -> None:
            own = flat[1:, members]
            start, stop = own.min(axis=1), own.max(axis=1) + 1
            frame = int(flat[0, members[0]])
            block = self.read(
                Window(frame, tuple(start.tolist()), tuple(stop.tolist()))
            )
            own -= start[:, None]
            values[:, members], valid[members] = (
                block.values[:, *own],
                block.valid[*own],
            )

        list(
            thread_map(read, np.split(order, np.flatnonzero(np.diff(cells[order])) + 1))
        )
        return values.reshape(-1, *points.shape[1:]), valid.reshape(points.shape[1:])

    def _cleaned(self, part: Array, masks: list[Array]) -> tuple[Array, Array]:
        if self.channels is not None:
            part = part[list(self.channels)]
        exact = np.float32 if np.can_cast(part.dtype, np.float32) else np.float64
        values = np.array(np.ma.getdata(part), dtype=exact, order="C")
        valid = np.ones(values.shape[1:], bool)
        if part.dtype.kind == "f":
            valid &= np.isfinite(values).all(axis=0)
        if np.ma.is_masked(part):
            valid &= ~np.ma.getmaskarray(part).any(axis=0)
        if (nodata := self.image.nodata) is not None:
            # A float file stores its no-data value rounded to its own precision.
            stored = part.dtype.type if part.dtype.kind == "f" else exact
            with np.errstate(over="ignore"):
                valid &= (values != stored(nodata)).all(axis=0)
        for mask in masks:
            valid &= (mask != 0) & (mask == mask)
        if not valid.all():
            np.copyto(values, 0, where=~valid)
        return values, valid


class _Frames:
    """The TCZYX array of ``Raster.series``, with NaN where a pixel is not valid."""

    dtype = np.dtype(np.float64)

    def __init__(self, rasters: Sequence[Raster]) -> None:
        self._frames = [(r, t) for r in rasters for t in range(r.shape[0])]
        extent = np.max([raster.shape[1:] for raster in rasters], axis=0).tolist()
        self.shape = (len(self._frames), rasters[0].n_channels, *extent)

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        spans = [range(n)[s] for n, s in zip(self.shape, key, strict=True)]
        out = np.full([len(span) for span in spans], np.nan)
        start = tuple(span.start for span in spans[2:])
        for target, (raster, frame) in zip(out, self._frames[key[0]], strict=True):
            stop = tuple(map(min, (span.stop for span in spans[2:]), raster.shape[1:]))
            window = Window(frame, start, stop)
            if min(window.shape) > 0:
                block = raster.read(window, tuple(span.step for span in spans[2:]))
                values = np.where(block.valid, block.values[key[1]], np.nan)
                target[tuple(map(slice, values.shape))] = values
        return out
